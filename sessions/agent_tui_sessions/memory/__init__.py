"""What the agent remembers across sessions: the memories themselves, and search by word and by meaning."""
