"""The user's commands before and after a tool, on a prompt and on stop."""
