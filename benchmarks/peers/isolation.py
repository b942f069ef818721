"""Moves the benchmark into a network namespace with only loopback."""

import fcntl
import os
import socket
import struct
import sys

_INSIDE = "PEERS_BENCHMARK_ISOLATED"
_GET_FLAGS = 0x8913
_SET_FLAGS = 0x8914
_UP = 1
_INTERFACE = struct.Struct("16sH22x")


def is_inside() -> bool:
    return _INSIDE in os.environ


def restart_inside() -> None:
    as_user = ["--user", "--map-current-user", "--keep-caps"] if os.getuid() else []
    command = ["unshare", *as_user, "--net", sys.executable, *sys.orig_argv[1:]]
    os.execvpe("unshare", command, os.environ | {_INSIDE: "1"})


def open_loopback() -> None:
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            answer = fcntl.ioctl(control, _GET_FLAGS, _INTERFACE.pack(name.encode(), 0))
            flags = _INTERFACE.unpack(answer)[1]
            if name == "lo":
                fcntl.ioctl(control, _SET_FLAGS, _INTERFACE.pack(b"lo", flags | _UP))
            elif flags & _UP:
                sys.exit(f"The interface {name} is up, and the peers must not reach a network.")
