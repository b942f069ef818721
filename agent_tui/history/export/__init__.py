"""Exports a session to a file, and imports one."""
