"""The messages between a client and the model process.

Each is a tuple that starts with its kind and the number of its request:

    to the process    ("complete", n, Request or EmbeddingRequest, keys)   ("cancel", n)
    from it           ("text" or "reasoning", n, str)  ("reply", n, Reply)  ("error", n, ModelError)

Both ends are this program, on a socket that no one else can reach, so the frames are pickles.
"""

import asyncio
import pickle
from typing import Any

Frame = tuple[Any, ...]

_HEADER_BYTES = 4


def write_frame(writer: asyncio.StreamWriter, *frame: object) -> None:
    if not writer.is_closing():
        body = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL)
        writer.write(len(body).to_bytes(_HEADER_BYTES) + body)


async def read_frame(reader: asyncio.StreamReader) -> Frame | None:
    """None when the other end has gone."""
    try:
        size = int.from_bytes(await reader.readexactly(_HEADER_BYTES))
        frame: Frame = pickle.loads(await reader.readexactly(size))
    except (asyncio.IncompleteReadError, OSError):
        return None
    return frame
