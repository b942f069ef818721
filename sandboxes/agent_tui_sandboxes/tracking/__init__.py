"""Tells the files that the agent wrote from those that anyone else wrote meanwhile.

A tracker in the sandbox appends to a write log before each change. `attribution` reads that log against
the difference between two checkpoints.
"""
