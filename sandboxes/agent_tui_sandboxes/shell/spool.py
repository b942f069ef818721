"""Takes a command's output as fast as it comes, and saves and shows it at a pace that can be kept up."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .output_filter import OutputFilter, after_first_line
from .redraws import for_live_view, without_overwritten
from .saved_output import KEPT_BYTES, OutputWriter

_PAUSE = 0.05  # seconds between two saves
_FLOOD_PAUSE = 1.0
_LIVE_CHARACTERS = 8_000  # shown at one time
_LINE_BYTES = 500
_SLICE = 1 << 16  # redacted in one go, during which no other thread runs


class Spool:
    def __init__(self, folder: Path, redact: Callable[[str], str], emit: Callable[[str], None]) -> None:
        self.emit: Callable[[str], None] | None = emit
        self.failure: OSError | None = None  # why not all could be saved
        self._redact = redact
        self._scrubber = OutputFilter(redact)
        self._writer = OutputWriter(folder)
        self._head = bytearray()
        self._head_room = KEPT_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self._dropped = 0
        self._stirred = asyncio.Event()
        self._closed = asyncio.Event()
        self._saving = asyncio.create_task(self._keep_saving())

    def feed(self, data: bytes) -> None:
        if self._closed.is_set():
            return
        if self._head_room and b"\r" in data:
            data = without_overwritten(self._take_back_line() + data)
        if self._head_room:
            self._head += data[: self._head_room]
            data, self._head_room = data[self._head_room :], max(0, self._head_room - len(data))
        if data:
            self._tail.append(data)
            self._tail_bytes += len(data)
        while self._tail and self._tail_bytes - len(self._tail[0]) >= KEPT_BYTES:
            oldest = len(self._tail.popleft())
            self._tail_bytes -= oldest
            self._dropped += oldest
        self._stirred.set()

    def _take_back_line(self) -> bytes:
        """The end of what is not saved yet, so that a progress bar does not use up the room for output."""
        line = bytes(self._head[-_LINE_BYTES:])
        del self._head[-_LINE_BYTES:]
        self._head_room += len(line)
        return line

    async def close(self) -> None:
        """Returns once all that was fed is saved."""
        self._closed.set()
        self._stirred.set()
        await asyncio.shield(self._saving)

    async def _keep_saving(self) -> None:
        is_last = False
        while not is_last:
            await self._stirred.wait()
            self._stirred.clear()
            is_last = self._closed.is_set()
            head, dropped, tail = bytes(self._head), self._dropped, b"".join(self._tail)
            self._head.clear()
            self._tail.clear()
            self._tail_bytes = self._dropped = 0
            text = await asyncio.to_thread(self._save, head, dropped, tail, is_last)
            if text and self.emit:
                self.emit(text if len(text) <= _LIVE_CHARACTERS else "\n…\n" + text[-_LIVE_CHARACTERS:])
            with suppress(TimeoutError):
                async with asyncio.timeout(_FLOOD_PAUSE if dropped else _PAUSE):
                    await self._closed.wait()

    def _save(self, head: bytes, dropped: int, tail: bytes, is_last: bool) -> str:
        texts = self._scrub_and_write(head)
        if dropped:
            rest = after_first_line(tail)
            self._writer.skip(dropped + len(tail) - len(rest))
            self._scrubber, tail = OutputFilter(self._redact), rest
        texts += self._scrub_and_write(tail)
        if is_last:
            texts.append(self._write(self._scrubber.finish()))
        return for_live_view("".join(texts))

    def _scrub_and_write(self, data: bytes) -> list[str]:
        slices = (data[start : start + _SLICE] for start in range(0, len(data), _SLICE))
        return [self._write(self._scrubber.push(piece)) for piece in slices]

    def _write(self, text: str) -> str:
        try:
            if text:
                self._writer.append(text.encode())
        except OSError as error:
            self.failure = error
        return text
