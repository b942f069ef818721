"""Figures over all stored sessions."""
