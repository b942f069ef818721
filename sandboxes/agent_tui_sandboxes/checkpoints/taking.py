"""A session's handle on its project's checkpoints."""

import asyncio
import fcntl
import json
import os
import secrets
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar

from ..workspace import Workspace
from .comparing import Comparison, describe, shortened
from .crashes import record_crash, start_witness
from .objects import CheckpointError, Objects, open_private
from .scanner import Scanner
from .trees import Trees

LIVE_FOLDER = "live"  # a file for each open handle, locked by it, with the checkpoints that it has taken
INCLUDED_FOLDER = "included"  # a file for each session, with the paths that its file tools have written
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Snapshot:
    id: str
    uncovered: list[str]  # what had to be left out although it is not ignored, and why


def is_open(live: Path) -> bool:
    with live.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Checkpoints:
    """`private` names our own folders, which stay uncovered should they lie inside the workspace."""

    def __init__(
        self,
        folder: Path,
        workspace: Workspace,
        session_id: str,
        private: Sequence[Path] = (),
        watch: bool = True,
    ) -> None:
        self.workspace = workspace
        self.session_id = session_id
        self.objects = Objects(folder)
        self.trees = Trees(self.objects)
        self._scanner = Scanner(self.objects, workspace, private, watch)
        # One thread: a snapshot whose caller was cancelled still ends before the next begins.
        self._thread = ThreadPoolExecutor(1, "checkpoints")
        self._live = folder / LIVE_FOLDER / f"{session_id}-{secrets.token_hex(4)}"
        self._live_descriptor: int | None = None
        self._witness: subprocess.Popen[bytes] | None = None
        self._included_file = folder / INCLUDED_FOLDER / session_id
        self._included: set[str] = set()
        self._last = ""
        self.on_taken: Callable[[str], None] = lambda _: None  # in the thread, before a log can name it

    async def snapshot(self, include: Sequence[str] = ()) -> Snapshot:
        """`include`: paths that a file tool is about to write, covered from now on even if ignored."""
        return await self.in_thread(self._snapshot_and_remember, include)

    async def compare(self, before: str, after: str) -> Comparison:
        if before == after:
            return Comparison()
        return await self.in_thread(lambda: describe(self.objects, self.trees.differences(before, after)))

    async def in_thread(self, work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        """Runs blocking work on the store, after whatever is already under way."""
        if self._scanner.stopped:
            raise CheckpointError("The session is closed.")
        return await asyncio.wrap_future(self._thread.submit(work, *arguments, **named))

    async def close(self) -> None:
        if self._scanner.stopped:
            return
        self._scanner.stopped = True
        closing = self._thread.submit(self._close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closing))

    def take(self, include: Sequence[str] = ()) -> Snapshot:
        """A snapshot, for work that is already `in_thread`."""
        with self.objects.held():
            if self._live_descriptor is None:
                self._live_descriptor = self._open()
                include = [*include, *self._included]
            checkpoint, gaps = self._scanner.scan(include)
            self.objects.flush()
            if not self._last:
                self._record_crashes(checkpoint)
            if checkpoint != self._last:
                os.write(self._live_descriptor, f"{checkpoint}\n".encode())
                self.on_taken(checkpoint)
                self._last = checkpoint
        notes = [f"{self.workspace.display(Path(path))}: {why}" for path, why in sorted(gaps)]
        return Snapshot(checkpoint, shortened(notes))

    def _snapshot_and_remember(self, include: Sequence[str]) -> Snapshot:
        snapshot = self.take(include)
        if fresh := set(include) - self._included:
            with self.objects.explained(), open(self._included_file, "a", opener=open_private) as file:
                file.write("".join(f"\n{json.dumps(path)}" for path in fresh))
            self._included |= fresh
        return snapshot

    def _open(self) -> int:
        for file in (self._live, self._included_file):
            file.parent.mkdir(mode=0o700, exist_ok=True)
        for line in self._included_file.read_bytes().splitlines() if self._included_file.exists() else ():
            with suppress(ValueError):  # a line that a crash cut short
                self._included.add(str(json.loads(line)))
        descriptor = open_private(str(self._live), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        self._witness = start_witness(self._live)
        return descriptor

    def _record_crashes(self, now: str) -> None:
        for live in self._live.parent.glob(f"{self.session_id}-*"):
            # Neither a file that has just gone nor a damaged old checkpoint is a reason to stop.
            with suppress(FileNotFoundError, CheckpointError):
                if not is_open(live):
                    record_crash(live, self.trees, self.workspace.root, now)

    def _close(self) -> None:
        self._scanner.watcher.close()
        if self._live_descriptor is None:
            return
        # Under the lock, so that a collection sees this session either as live or with its whole log.
        with suppress(CheckpointError), self.objects.held():
            self._live.unlink(missing_ok=True)
            self._scanner.contents.save()
        os.close(self._live_descriptor)
        if self._witness:
            self._witness.kill()
            self._witness.communicate()
