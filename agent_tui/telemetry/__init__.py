"""OpenTelemetry spans and metrics, derived from a session's log.

Only `sdk.py` imports the SDK, and it is loaded only if the environment asks for an export.
"""
