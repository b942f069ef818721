"""Runs watchfiles on the folders that its arguments name.

Prints `null` once it is watching. Then answers each input line with the paths that have changed, as JSON, or
with `null` if some may be missing. Any error ends it.

It is a process of its own because watchfiles tells of lost events only in its debug output, on stderr.
"""

import json
import os
import queue
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

import watchfiles

from .watchfiles_client import BARRIER_PARENT

_TIMEOUT_SECONDS = 10
_BUSY_PATHS = 500  # FSEvents is known to deliver events out of order under load
# Any other debug line, such as an overflow or an order to rescan, counts as a loss.
_HARMLESS = re.compile(rb"raw-event=.*(?: change=\d| event\.kind=Access\(.*)$")


class EventStream:
    """Reads the events from watchfiles.

    To know that all have arrived, it makes a "barrier" file in `folder`, outside the project, and waits for
    that file's event.
    """

    def __init__(self, roots: Sequence[str], folder: Path) -> None:
        self._folder = folder
        self._barriers = 0
        self._logged: queue.SimpleQueue[tuple[int, bool]] = queue.SimpleQueue()
        # Every option is given, since WATCHFILES_* variables would set the others.
        self._batches = watchfiles.watch(
            *roots,
            folder,
            watch_filter=None,
            debounce=0,
            step=0,
            rust_timeout=_TIMEOUT_SECONDS * 1000,
            yield_on_timeout=True,
            debug=True,
            force_polling=False,
            ignore_permission_denied=False,
        )
        self._start()

    def _start(self) -> None:
        started = threading.Event()

        def end_first_batch() -> None:
            while not started.wait(0.01):
                (self._folder / "starting").touch()

        threading.Thread(target=end_first_batch, daemon=True).start()
        next(self._batches)
        started.set()
        # Not earlier: watchfiles holds the interpreter's lock as it starts, so nothing could empty the pipe.
        reading, writing = os.pipe()
        os.dup2(writing, 2)
        threading.Thread(target=self._read_log, args=[reading], daemon=True).start()
        self._until_barrier()  # skips the log's first line, which may be cut

    def changes(self) -> list[str] | None:
        paths, is_lost = self._until_barrier()
        if paths and not is_lost:  # a second barrier waits for stragglers, and for watches on new folders
            more, is_lost = self._until_barrier()
            paths |= more
        return None if is_lost or len(paths) > _BUSY_PATHS else list(paths)

    def _until_barrier(self) -> tuple[set[str], bool]:
        """The paths that changed before now, and whether events were lost."""
        self._barriers += 1
        barrier = self._folder / str(self._barriers)
        barrier.touch()
        logged, is_lost = 0, False
        while logged < self._barriers:  # the log first, since waiting for a batch spins
            logged, was_lost = self._logged.get(timeout=_TIMEOUT_SECONDS)
            is_lost |= was_lost
        paths: set[str] = set()
        while str(barrier) not in paths:
            if not (batch := next(self._batches)):
                raise TimeoutError  # watchfiles may have discarded an event as it timed out
            paths.update(path for _, path in batch)
        barrier.unlink()
        return {path for path in paths if self._folder.name not in path}, is_lost

    def _read_log(self, descriptor: int) -> None:
        barrier = re.compile(rb'%b/(\d+)"' % self._folder.name.encode())
        with open(descriptor, "rb") as log:
            is_lost = False
            for line in log:
                is_lost |= not _HARMLESS.match(line)
                if found := barrier.search(line):
                    self._logged.put((int(found[1]), is_lost))
                    is_lost = False


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="agent-tui-watcher-", dir=BARRIER_PARENT) as folder:
        stream = EventStream(sys.argv[1:], Path(folder))
        print("null", flush=True)
        for _ in sys.stdin:
            print(json.dumps(stream.changes()), flush=True)


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # a traceback would go to the log's pipe, which may be full
