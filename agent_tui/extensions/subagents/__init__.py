"""Sub-agents and their roles."""
