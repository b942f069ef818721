"""Checkpoints of the workspace, in a shadow git store outside it."""
