"""Code navigation: the repository map, symbol and code search, and the checks after an edit."""
