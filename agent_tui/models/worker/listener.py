"""The socket on which a warm model process takes further clients.

It is opened before litellm loads, so this module must not import litellm.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path

from agent_tui.models import warm
from agent_tui_sessions.locks import try_lock

BACKLOG = 128


class Listener:
    """A listening socket, and the lock file that shows that its process is alive."""

    def __init__(self, address: Path, lock: int) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self._address = address
        self._lock: int | None = lock

    @classmethod
    def open(cls, address: Path) -> "Listener | None":
        """Listens at `address`. None if another process has it, or if there are enough warm processes."""
        listener = None
        with suppress(OSError):
            _remove_stale_sockets(address.parent)
            listener = cls._claim(address) if len(warm.running()) < warm.MAX_PROCESSES else None
            if listener:
                listener._listen()
            return listener
        if listener:
            listener.close()
        return None

    @classmethod
    def _claim(cls, address: Path) -> "Listener | None":
        lock = try_lock(warm.lock_of(address))
        if lock is None:
            return None
        if os.fstat(lock).st_nlink == 0:  # its last holder removed it meanwhile
            os.close(lock)
            return None
        os.ftruncate(lock, 0)
        return cls(address, lock)

    def _listen(self) -> None:
        assert self._lock is not None
        os.write(self._lock, warm.signature())
        self._address.unlink(missing_ok=True)
        self.socket.bind(str(self._address))
        self._address.chmod(0o600)
        self.socket.listen(BACKLOG)
        self.socket.setblocking(False)

    def close(self) -> None:
        lock, self._lock = self._lock, None
        if lock is None:
            return
        with suppress(OSError):
            if os.fstat(lock).st_nlink:  # or the folder was emptied, and those names are another's by now
                self._address.unlink(missing_ok=True)
                warm.lock_of(self._address).unlink()
        self.socket.close()
        os.close(lock)


def _remove_stale_sockets(folder: Path) -> None:
    """Removes what killed processes have left."""
    for address in folder.glob("*.sock"):
        if listener := Listener._claim(address):
            listener.close()
