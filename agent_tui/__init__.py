"""A terminal coding agent that works in a sandbox and never loses your work."""

__version__ = "0.1.0"
