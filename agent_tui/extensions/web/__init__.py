"""Fetching, searching and browsing the web."""
