"""Notices repeated calls and failures, gives the model a hint, and stops a stuck run."""
