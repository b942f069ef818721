"""Slash commands. Run them in a worker, since they may wait for a screen."""
