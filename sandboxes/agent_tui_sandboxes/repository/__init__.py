"""The user's own git repository: where it is, what state it is in, and committing to it."""
