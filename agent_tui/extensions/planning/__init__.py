"""Plans that the user approves, and questions that the user answers."""
