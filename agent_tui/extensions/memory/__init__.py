"""What the agent remembers of the project."""
