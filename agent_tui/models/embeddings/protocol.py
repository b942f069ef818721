"""What search needs of an embedding model."""

from collections.abc import Sequence
from typing import Protocol

Vector = Sequence[float]


class EmbedderUnavailable(Exception):
    """No vectors can be made, so search falls back on words. The message names the cause and the fix."""


class Embedder(Protocol):
    """Turns texts into vectors for search by meaning."""

    name: str  # vectors can be compared only if they were made under the same name

    @property
    def is_ready(self) -> bool:
        """False while `embed` would first have to download something."""

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """One vector of length 1 for each text. Raises `EmbedderUnavailable`."""

    async def close(self) -> None: ...
