"""Small helpers that know nothing of the agent."""
