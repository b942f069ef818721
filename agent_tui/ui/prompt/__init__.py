"""The prompt, where the user types messages and commands."""
