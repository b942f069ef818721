"""Tells the files that the agent wrote from those that anyone else wrote meanwhile."""
