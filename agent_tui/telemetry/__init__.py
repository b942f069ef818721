"""OpenTelemetry spans and metrics, as a projection of a session's log.

Only `sending` and what it imports load the SDK, and only once the environment asks for an export.
"""
