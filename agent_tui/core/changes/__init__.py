"""Records which files each step changed, and who changed them. `agent_tui.history` takes changes back."""
