"""Stores what the agent remembers across sessions, and searches it by words and by embeddings."""
