"""Evals: runs the agent on a set of tasks, grades what it did, and compares the results."""
