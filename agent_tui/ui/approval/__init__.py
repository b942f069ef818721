"""The inline approval."""
