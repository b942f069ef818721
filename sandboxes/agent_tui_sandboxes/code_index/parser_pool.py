"""Runs parsing tasks: in this process if that is quick and safe, or else in a worker process."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from ..errors import SandboxError
from .sources import Source

T = TypeVar("T")

MAX_WORKERS = min(os.cpu_count() or 1, 4) + 1  # one is always waiting for its next file
_SMALL_BYTES = 100_000
# Grammars track indentation and here-documents in small fixed buffers, and some overrun them.
_RISKY_INPUT = re.compile(rb"\n[ \t]{200}|<<\S{100}")
_MAX_HERE_DOCUMENTS = 30
_CRASH_CODES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGILL, -signal.SIGPROF}


class ParserPool:
    """The worker processes. Thread-safe: each concurrent caller gets a worker of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._is_closed = False

    def run(self, task: Callable[[str, bytes], T], source: Source, in_worker: bool = False) -> T | None:
        """The task's result, or None for a file that crashes its parser or takes too long."""
        if in_worker or not _is_harmless(source.text):
            return self._run_in_worker(task, source)
        with suppress(TimeoutError):
            return task(source.language, source.text)
        return None

    def stop_idle(self) -> None:
        """Ends the idle workers."""
        with self._lock:
            idle, self._idle = self._idle, []
        for worker in idle:
            _end(worker)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._busy:
                worker.kill()
        self.stop_idle()

    def _run_in_worker(self, task: Callable[[str, bytes], T], source: Source) -> T | None:
        worker = self._take()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((task, source.language, source.text), worker.stdin)
            worker.stdin.flush()
            result = cast(T | None, pickle.load(worker.stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                worker.wait(1)
            if (code := _end(worker)) in _CRASH_CODES:
                return None
            raise SandboxError(f"The process that parses code ended with exit code {code}.") from None
        finally:
            with self._lock:
                self._busy.discard(worker)
        with self._lock:
            self._idle.append(worker)
        return result

    def _take(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise SandboxError("The code index is closed.")
            worker = self._idle.pop() if self._idle else _spawn()
            self._busy.add(worker)
            return worker


def _is_harmless(text: bytes) -> bool:
    return (
        len(text) <= _SMALL_BYTES
        and text.count(b"<<") <= _MAX_HERE_DOCUMENTS
        and not _RISKY_INPUT.search(text)
    )


def _spawn() -> subprocess.Popen[bytes]:
    # -P and the working folder keep a repository's modules from being imported. The group blocks Ctrl+C.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        process_group=0,
    )


def _end(worker: subprocess.Popen[bytes]) -> int:
    worker.kill()
    # Leaving the block closes the pipes and waits.
    with suppress(OSError), worker:
        pass
    return worker.wait()
