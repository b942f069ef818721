"""Screens that ask the user something and hand the answer back through `dismiss`."""
