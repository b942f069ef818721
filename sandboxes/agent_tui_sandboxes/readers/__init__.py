"""Reads files that are not plain text, in a form that a model can take in."""
