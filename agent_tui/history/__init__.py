"""Undo, redo, rewind, fork, replay, bisect and blame for sessions, and their export and import."""
