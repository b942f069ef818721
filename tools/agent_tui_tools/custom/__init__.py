"""Tools that the agent writes. Their source is parsed here, and run only in a sandbox."""
