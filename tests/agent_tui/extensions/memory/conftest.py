from tests.support.embedding import embedder

__all__ = ["embedder"]
