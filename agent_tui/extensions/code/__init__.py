"""What the agent knows of the code."""
