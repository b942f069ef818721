"""The HTTP service of `agent-tui serve`: the run queue, with users, limits and the operator's rules."""
