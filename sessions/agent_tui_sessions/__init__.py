"""Stores each session as an append-only log of typed events, in SQLite or PostgreSQL."""
