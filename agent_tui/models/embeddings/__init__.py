"""Turns text into vectors: with a small local model, or with any embedding model of litellm's."""
