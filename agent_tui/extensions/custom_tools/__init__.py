"""Tools that the agent writes for itself."""
