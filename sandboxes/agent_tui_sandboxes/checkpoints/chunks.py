"""Cuts a large file into chunks by content, so that versions of it share the parts that did not change."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

CHUNKED_FROM = 256 << 10  # bytes; a smaller file is one object
_AVERAGE_CHUNK_BYTES = 96 << 10
_CHUNK_LIST_VERSION = 2  # of the checkpoint format, which had no chunks before


class ChunkList(NamedTuple):
    size: int
    chunks: list[str]  # blob ids, in order

    def encode(self) -> bytes:
        return json.dumps({"version": _CHUNK_LIST_VERSION, "size": self.size, "chunks": self.chunks}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "ChunkList":
        """Raises ValueError."""
        match json.loads(data):
            case {"version": version, "size": int(size), "chunks": list(chunks)} if (
                version == _CHUNK_LIST_VERSION
            ):
                return cls(size, list(map(str, chunks)))
        raise ValueError("a list of chunks is malformed, or from a later agent-tui")


def split_into_chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    from pyfastcdc import FastCDC

    chunker = FastCDC(_AVERAGE_CHUNK_BYTES, max_size=CHUNKED_FROM)
    rest = b""
    for block in filter(None, blocks):
        # The last chunk ends where the block does, not where its content says.
        *whole, rest = (bytes(chunk.data) for chunk in chunker.cut_buf(rest + block))
        yield from whole
    if rest:
        yield rest
