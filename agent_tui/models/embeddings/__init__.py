"""Turns text into vectors: with a small local model, or with any embedding model of litellm's."""

from .local import LocalEmbedder
from .protocol import Embedder, EmbedderUnavailable, Vector

__all__ = ["Embedder", "EmbedderUnavailable", "LocalEmbedder", "Vector"]
