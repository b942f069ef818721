"""The messages between a client and the model process.

Each is a tuple that starts with its kind and, but for the greeting, the number of its request:

    to the process    ("complete", n, Increment, Terms)   ("cancel", n)
    from it           ("ready", its process id)   ("text", "reasoning" or "arguments", n, str)
                      ("reply", n, Reply)   ("error", n, ModelError)   ("refused", n, None)

Both ends are the same code run by the same user (see `identity` and `warm`), so the frames are pickles.
"""

import asyncio
import pickle
from typing import Any, NamedTuple

Frame = tuple[Any, ...]

_HEADER_BYTES = 4


class Terms(NamedTuple):
    """What a request brings that the environment does not show. A process is shared only on equal terms."""

    keys: dict[str, str]
    api_base: str | None
    is_private: bool  # a key was typed into this run


def packed(*frame: object) -> bytes:
    body = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(_HEADER_BYTES) + body


def write_frame(writer: asyncio.StreamWriter, *frame: object) -> None:
    if not writer.is_closing():
        writer.write(packed(*frame))


async def read_frame(reader: asyncio.StreamReader) -> Frame | None:
    """None when the other end has gone."""
    try:
        size = int.from_bytes(await reader.readexactly(_HEADER_BYTES))
        frame: Frame = pickle.loads(await reader.readexactly(size))
    except (asyncio.IncompleteReadError, OSError):
        return None
    return frame
