"""Plans and questions that the user answers."""
