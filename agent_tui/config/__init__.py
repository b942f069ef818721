"""Settings from files, variables and flags, and how far a repository's own are trusted."""
