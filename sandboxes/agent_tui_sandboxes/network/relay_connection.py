"""The host's end of a relay: many connections over one pair of pipes. Nothing that it sends is trusted.

A frame is a kind, a stream's number, a length and a payload. The relay's streams are odd, ours even.

READY   the relay listens (number 0), or cannot listen on the port with this number
OPEN    a new stream; the payload is the port in the sandbox
OPENED  the relay has connected a stream of ours
DATA    at most CHUNK bytes; a sender has at most WINDOW of these unacknowledged on each stream
ACK     one DATA frame has been passed on
END     no more DATA in this direction
CLOSE   the stream is over
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable

from .relay.relay import ACK, CHUNK, CLOSE, DATA, END, HEADER, MAX_STREAMS, OPEN, OPENED, READY, WINDOW
from .streams import Tasks

log = logging.getLogger(__name__)


class RelayProtocolError(Exception):
    """The relay sent a frame that the protocol does not allow."""


class Channel:
    """One connection of a command in the sandbox."""

    def __init__(self, send: Callable[[int, bytes], None], forget: Callable[[], object]) -> None:
        self._send = send
        self._forget = forget
        self._inbox: list[bytes] = []
        self._credit = WINDOW
        self._opened = self._ended = self._closed = False
        self._changed = asyncio.Event()

    async def read(self) -> bytes:
        await self._until(lambda: bool(self._inbox) or self._ended)
        if self._inbox:
            self._send(ACK, b"")
            return self._inbox.pop(0)
        if not self._ended:
            raise ConnectionResetError
        return b""

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            await self._until(lambda: self._credit > 0)
            if self._closed:
                raise ConnectionResetError
            self._credit -= 1
            self._send(DATA, data[start : start + CHUNK])

    def finish(self) -> None:
        self._send(END, b"")

    def close(self) -> None:
        if not self._closed:
            self._send(CLOSE, b"")
            self.receive(CLOSE, b"")
        self._forget()

    async def connected(self) -> bool:
        await self._until(lambda: self._opened)
        return self._opened

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == DATA and payload and len(self._inbox) < WINDOW and not self._ended:
            self._inbox.append(payload)
        elif kind == ACK and self._credit < WINDOW:
            self._credit += 1
        elif kind == OPENED:
            self._opened = True
        elif kind == END:
            self._ended = True
        elif kind == CLOSE:
            self._closed = True
        else:
            raise RelayProtocolError(f"a frame of kind {kind} came out of turn")
        self._changed.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (condition() or self._closed):
            self._changed.clear()
            await self._changed.wait()


class RelayConnection:
    """Carries many channels over one relay's input and output."""

    def __init__(self, reader: asyncio.StreamReader, write: Callable[[bytes], None]) -> None:
        self._reader = reader
        self._write = write
        self._channels: dict[int, Channel] = {}
        self._numbers = itertools.count(2, 2)
        self._tasks = Tasks()
        self._alive = True

    async def ready(self) -> list[int]:
        """Waits for the relay to listen. Returns the ports on which it cannot."""
        failed: list[int] = []
        while True:
            kind, port, _ = await self._frame()
            if kind != READY or len(failed) > MAX_STREAMS:
                raise RelayProtocolError("it did not start with a greeting")
            if not port:
                return failed
            failed.append(port)

    async def serve(self, accept: Callable[[Channel, int], Awaitable[None]]) -> None:
        """Hands each new connection, with the port that it came in on, to `accept`, until the relay ends."""
        try:
            while True:
                kind, number, payload = await self._frame()
                if kind == OPEN:
                    self._tasks.start(_served(self._admit(number), int.from_bytes(payload[:2]), accept))
                elif channel := self._channels.get(number):
                    channel.receive(kind, payload)
        except RelayProtocolError as error:
            log.warning("The sandbox's network relay was cut off: %s.", error)
        except (EOFError, OSError):
            pass
        finally:
            self._alive = False
            for channel in list(self._channels.values()):
                channel.close()
            await self._tasks.cancel()

    async def connect(self, port: int) -> Channel | None:
        """A connection to a server in the sandbox, if one listens there."""
        if not self._alive or len(self._channels) >= MAX_STREAMS:
            return None
        number = next(self._numbers)
        channel = self._add(number)
        self._send(OPEN, number, port.to_bytes(2))
        if await channel.connected():
            return channel
        channel.close()
        return None

    def _admit(self, number: int) -> Channel:
        # The margin is for streams that the relay has closed but we have not yet.
        if number % 2 == 0 or number in self._channels or len(self._channels) >= 4 * MAX_STREAMS:
            raise RelayProtocolError(f"it may not open stream {number}")
        return self._add(number)

    def _add(self, number: int) -> Channel:
        channel = Channel(
            lambda kind, data: self._send(kind, number, data), lambda: self._channels.pop(number, None)
        )
        self._channels[number] = channel
        return channel

    def _send(self, kind: int, number: int, payload: bytes) -> None:
        if self._alive:
            self._write(HEADER.pack(kind, number, len(payload)) + payload)

    async def _frame(self) -> tuple[int, int, bytes]:
        kind, number, length = HEADER.unpack(await self._reader.readexactly(HEADER.size))
        if length > CHUNK or kind > CLOSE:
            raise RelayProtocolError("it sent something that is not a frame")
        return kind, number, await self._reader.readexactly(length)


async def _served(channel: Channel, port: int, accept: Callable[[Channel, int], Awaitable[None]]) -> None:
    try:
        await accept(channel, port)
    except OSError as error:
        log.debug("A connection from the sandbox ended: %r", error)
    except Exception:
        log.exception("A connection from the sandbox failed.")
    finally:
        channel.close()
