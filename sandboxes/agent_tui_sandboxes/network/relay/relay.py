"""Carries the sandbox's loopback connections over standard input and output. It decides nothing.

The arguments are the ports to listen on, and relay_connection.py describes the frames.
This runs on whatever Python 3 the image has, so it keeps to old syntax and the standard library.
"""

import os
import select
import socket
import struct
import sys
from contextlib import suppress

READY, OPEN, OPENED, DATA, ACK, END, CLOSE = range(7)
HEADER = struct.Struct("!BII")
CHUNK, WINDOW, MAX_STREAMS = 65536, 8, 256
LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


def send(kind: int, number: int, payload: bytes = b"") -> None:
    frame = HEADER.pack(kind, number, len(payload)) + payload
    while frame:
        select.select([], [1], [])
        frame = frame[os.write(1, frame) :]


class Stream:
    """One connection, and the data waiting to be written to it."""

    def __init__(self, number: int, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.number = number
        self.socket = connection
        self.credit = WINDOW
        self.reading = True
        self.pending: list[tuple[int, bytes]] = []

    def fileno(self) -> int:
        return self.socket.fileno()

    def read(self) -> None:
        data = self.socket.recv(CHUNK)
        self.credit -= 1
        self.reading = bool(data)
        send(DATA if data else END, self.number, data)

    def write(self) -> None:
        kind, data = self.pending[0]
        if kind == CLOSE:
            raise ConnectionAbortedError
        if kind == END:
            self.socket.shutdown(socket.SHUT_WR)
        else:
            rest = data[self.socket.send(data) :]
            if rest:
                self.pending[0] = (kind, rest)
                return
            send(ACK, self.number)
        del self.pending[0]


class Relay:
    """The listening sockets and open streams, served by one `select` loop."""

    def __init__(self, ports: "list[int]") -> None:
        self.listeners = [listener for port in ports for listener in listen(port)]
        self.streams: dict[int, Stream] = {}
        self.number = -1
        self.received = b""
        send(READY, 0)

    def serve_once(self) -> None:
        streams = list(self.streams.values())
        readers = [stream for stream in streams if stream.reading and stream.credit]
        listeners = self.listeners if len(streams) < MAX_STREAMS else []
        writers = [stream for stream in streams if stream.pending]
        readable, writable, _ = select.select([sys.stdin, *listeners, *readers], writers, [])
        for stream in streams:
            self.serve(stream, stream in readable, stream in writable)
        for listener in listeners:
            if listener in readable and len(self.streams) < MAX_STREAMS:
                self.accept(listener)
        if sys.stdin in readable:
            self.receive()

    def serve(self, stream: Stream, readable: bool, writable: bool) -> None:
        try:
            if readable:
                stream.read()
            if writable:
                stream.write()
        except BlockingIOError:
            pass
        except OSError:
            self.streams.pop(stream.number).socket.close()
            send(CLOSE, stream.number)

    def accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            self.number += 2
            self.streams[self.number] = Stream(self.number, listener.accept()[0])
            send(OPEN, self.number, struct.pack("!H", listener.getsockname()[1]))

    def receive(self) -> None:
        data = os.read(0, 4 * CHUNK)
        if not data:
            sys.exit()
        self.received += data
        while len(self.received) >= HEADER.size:
            kind, number, length = HEADER.unpack_from(self.received)
            end = HEADER.size + length
            if len(self.received) < end:
                return
            self.handle(kind, number, self.received[HEADER.size : end])
            self.received = self.received[end:]

    def handle(self, kind: int, number: int, payload: bytes) -> None:
        if kind == OPEN:
            self.connect(number, struct.unpack("!H", payload)[0])
        elif number in self.streams and kind == ACK:
            self.streams[number].credit += 1
        elif number in self.streams:
            self.streams[number].pending.append((kind, payload))

    def connect(self, number: int, port: int) -> None:
        for _, address in LOOPBACK:
            with suppress(OSError):
                self.streams[number] = Stream(number, socket.create_connection((address, port), 2))
                send(OPENED, number)
                return
        send(CLOSE, number)


def listen(port: int) -> "list[socket.socket]":
    listeners = []
    for family, address in LOOPBACK:
        with suppress(OSError):
            listener = socket.socket(family)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen(MAX_STREAMS)
            listener.setblocking(False)
            listeners.append(listener)
    if not listeners or listeners[0].family != socket.AF_INET:
        send(READY, port)
    return listeners


if __name__ == "__main__":
    relay = Relay([int(port) for port in sys.argv[1:]])
    while True:
        relay.serve_once()
