"""A memory limit for a sandbox that has no cgroup, which an ordinary user often cannot get."""

import os
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

_FASTEST_GROWTH = 8e9  # bytes a second
_PAUSES = (0.02, 0.5)  # the shortest and the longest between two looks, in seconds
_IN_MEMORY = ("tmp", "dev/shm")
_ROUGH = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", re.MULTILINE)
_EXACT = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+) kB", re.MULTILINE)
_SHARED = re.compile(rb"^Pss_Shmem:\s+(\d+) kB", re.MULTILINE)


class MemoryLimit:
    """Kills the largest process while all together, with the files in /tmp, take more than the limit.

    `find_first` gives the id, outside, of the sandbox's process 1. It and `on_kill` are called from a thread.
    """

    def __init__(self, find_first: Callable[[], int], limit: int, on_kill: Callable[[str], None]) -> None:
        self._limit = limit
        self._on_kill = on_kill
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, args=[find_first], name="memory-limit", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self, find_first: Callable[[], int]) -> None:
        try:
            # Unlike its id, this can never come to mean another process.
            self._first = os.open(f"/proc/{find_first()}", os.O_RDONLY | os.O_DIRECTORY)
        except (OSError, ValueError):
            return  # the sandbox did not start
        pause = _PAUSES[0]
        while not self._stopped.wait(pause):
            room = 0
            with suppress(OSError):  # it has not started yet, or has ended
                room = self._enforce()
            pause = min(max(room / _FASTEST_GROWTH, _PAUSES[0]), _PAUSES[1])
        os.close(self._first)

    def _enforce(self) -> int:
        """Returns the bytes to spare."""
        proc = os.open("root/proc", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._first)
        try:
            # Until bubblewrap has changed its root, that is the host's own list of processes.
            if os.fstat(proc).st_dev == os.stat("/proc").st_dev:
                return 0
            in_files = sum(map(self._files_in, _IN_MEMORY))
            for_processes = self._limit - in_files
            names = [name for name in os.listdir(proc) if name.isdigit() and name != "1"]
            sizes = {name: _size(proc, f"{name}/status", _ROUGH) for name in names}
            if sum(sizes.values()) > for_processes:
                # That counted the pages which a fork shares once for each process. This is slower.
                sizes = {it: _size(proc, f"{it}/smaps_rollup", _EXACT) or size for it, size in sizes.items()}
                # A file in /dev/shm that is mapped has been counted twice.
                for_processes += min(
                    in_files, sum(_size(proc, f"{it}/smaps_rollup", _SHARED) for it in names)
                )
            if sizes and sum(sizes.values()) > for_processes:
                self._kill(proc, max(sizes, key=sizes.__getitem__))
            return for_processes - sum(sizes.values())
        finally:
            os.close(proc)

    def _files_in(self, folder: str) -> int:
        descriptor = os.open(f"root/{folder}", os.O_PATH, dir_fd=self._first)
        try:
            found = os.fstatvfs(descriptor)
        finally:
            os.close(descriptor)
        return (found.f_blocks - found.f_bfree) * found.f_frsize

    def _kill(self, proc: int, name: str) -> None:
        process = os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=proc)
        try:
            program = _read(process, "comm").decode(errors="replace").strip()
            signal.pidfd_send_signal(process, signal.SIGKILL)
            self._on_kill(program)
            # Until it has let go of its memory, the next look would find another to kill.
            while _size(process, "status", _ROUGH) and not self._stopped.wait(_PAUSES[0]):
                pass
        finally:
            os.close(process)


def _read(folder: int, name: str) -> bytes:
    with suppress(OSError), open(os.open(name, os.O_RDONLY, dir_fd=folder), "rb") as file:
        return file.read()
    return b""


def _size(folder: int, name: str, fields: re.Pattern[bytes]) -> int:
    return 1024 * sum(map(int, fields.findall(_read(folder, name))))
