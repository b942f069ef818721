"""The workspace's secrets: which files are hidden, and which values are redacted."""
