"""Hooks: the user's commands that run before and after a tool, on a prompt and on stop."""
