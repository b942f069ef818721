"""Keeps secrets from the model: `hidden_files` hides whole files, and `redaction` replaces values in text."""
