"""Runs one SQL statement on SQLite or PostgreSQL, each time in a child process with limits."""
