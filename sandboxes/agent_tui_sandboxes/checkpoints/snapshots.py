"""Takes a session's checkpoints."""

import asyncio
import fcntl
import json
import os
import secrets
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from ..workspace import Workspace
from .compare import Comparison, describe, shortened
from .crashes import CRASHES_FOLDER, FAILED, LIVE_FOLDER, record_crash, start_exit_watcher
from .git_objects import repack_orphans
from .objects import CheckpointError, ObjectStore, open_private
from .scanner import Depth, Scanner
from .trees import PENDING, PROTECTED, Entry, Trees

INCLUDED_FOLDER = "included"  # a file for each session, with the paths that its file tools have written
_SAVING_DELAY = 0.75  # seconds that background saving waits, so that it does not slow start-up
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Snapshot:
    """A checkpoint that has just been taken, and what it left out."""

    id: str
    uncovered: list[str]  # notes on what was left out, and why
    gaps: Mapping[Path, Entry] = field(default_factory=dict)  # all uncovered paths but rebuilt folders


def is_open(live: Path) -> bool:
    with live.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _crashed(folder: Path, session_id: str) -> bool:
    """Whether the session has crashed.

    Its next checkpoint must then be complete, as it ends the last step.
    """
    return any(any(folder.glob(f"{name}/{session_id}-*")) for name in (LIVE_FOLDER, CRASHES_FOLDER))


class Checkpoints:
    """Takes and compares one session's checkpoints, on a thread of its own.

    `private` names agent-tui's own folders, which are never covered. With `defer`, the first checkpoint skips
    most ignored and large files. A second scanner saves those in the background, and then replaces the first.
    """

    def __init__(
        self,
        folder: Path,
        workspace: Workspace,
        session_id: str,
        private: Sequence[Path] = (),
        watch: bool = True,
        defer: bool = False,
    ) -> None:
        self.workspace = workspace
        self.session_id = session_id
        self.objects = ObjectStore(folder)
        self.trees = Trees(self.objects)
        self._scanner = Scanner(
            self.objects, workspace, private, watch, defer and not _crashed(folder, session_id)
        )
        self._new_scanner = partial(Scanner, ObjectStore(folder), workspace, private, watch)
        self._background_scanner: Scanner | None = None
        self._saving: Future[None] | None = None
        self._repacking: threading.Timer | None = None
        self._may_save = threading.Event()
        self._closed = False
        self._gaps: Mapping[Path, Entry] | None = None
        # One thread: a snapshot whose caller was cancelled still ends before the next begins.
        self._thread = ThreadPoolExecutor(1, "checkpoints")
        self._live = folder / LIVE_FOLDER / f"{session_id}-{secrets.token_hex(4)}"
        self._live_descriptor: int | None = None
        self._exit_watcher: subprocess.Popen[bytes] | None = None
        self._included_file = folder / INCLUDED_FOLDER / session_id
        self._included: set[str] = set()
        self._last = ""
        self.opened = time.monotonic()
        self.on_taken: Callable[[str], None] = lambda _: None  # called on that thread, before it is logged

    async def snapshot(self, include: Sequence[str] = (), depth: Depth = "all") -> Snapshot:
        """Takes a checkpoint.

        `include`: paths that a file tool will write, which stop counting as ignored.
        """
        return await self.in_thread(self._snapshot_and_remember, include, depth)

    async def compare(self, before: str, after: str) -> Comparison:
        if before == after:
            return Comparison()
        return await self.in_thread(lambda: describe(self.objects, self.trees.differences(before, after)))

    async def in_thread(self, work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        """Runs blocking work on the store, after whatever is already under way."""
        if self._closed:
            raise CheckpointError("The session is closed.")
        return await asyncio.wrap_future(self._thread.submit(work, *arguments, **named))

    @property
    def has_begun(self) -> bool:
        """Whether there has been a snapshot."""
        return self._gaps is not None

    @property
    def is_watching(self) -> bool:
        return self._scanner.watcher.active

    @property
    def is_told_of_every_write(self) -> bool:
        """Whether a checkpoint that misses nothing costs no more than any other."""
        return self.is_watching and not self._scanner.watcher.misses_open_files

    @property
    def gaps(self) -> Mapping[Path, Entry]:
        """The paths that the newest snapshot left out. During the first snapshot, those deferred so far."""
        if self._gaps is not None:
            return self._gaps
        deferred = list(self._scanner.coverage.deferred)
        return {Path(path): Entry("uncovered", why=PENDING) for path in deferred}

    @property
    def is_saving(self) -> bool:
        return self._saving is not None and not self._saving.done()

    async def saved(self) -> None:
        """Waits until background saving is done."""
        self._may_save.set()
        if self._saving:
            await asyncio.wait([asyncio.wrap_future(self._saving)])

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        for scanner in filter(None, (self._scanner, self._background_scanner)):
            scanner.contents.stopped = True
        self._may_save.set()
        closing = self._thread.submit(self._close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closing))

    def take(
        self, include: Sequence[str] = (), writing: Sequence[str] = (), depth: Depth = "all"
    ) -> Snapshot:
        """Takes a checkpoint that covers these paths, even in build folders. Call it within `in_thread`."""
        with self.objects.locked():
            is_new_scanner = self._live_descriptor is None
            if self._live_descriptor is None:
                self._live_descriptor = self._open()
            if self._saving and self._saving.done():
                self._take_over()
                is_new_scanner = True
            scanner = self._scanner
            checkpoint = scanner.scan(
                include, self._included if is_new_scanner else (), writing, "all" if is_new_scanner else depth
            )
            for objects in {self.objects, scanner.objects}:
                objects.flush()
            if not self._last:
                self._record_crashes(checkpoint)
                self._start_repacking()
            if checkpoint != self._last:
                os.write(self._live_descriptor, f"{checkpoint}\n".encode())
                self.on_taken(checkpoint)
                self._last = checkpoint
        if scanner.coverage.deferred and not self._saving:
            self._start_saving()
        self._gaps = {Path(path): entry for path, entry in scanner.gaps}
        return Snapshot(checkpoint, self._notes(scanner), self.gaps)

    def recheck(self, paths: Iterable[str]) -> None:
        """Makes the next checkpoint look at these paths. Call it within `in_thread`."""
        self._scanner.recheck(paths)

    def _notes(self, scanner: Scanner) -> list[str]:
        gaps = [(path, entry.why) for path, entry in scanner.gaps if entry.why not in (PROTECTED, PENDING)]
        why = "git cannot read this index, so tracked files that are also ignored count as ignored"
        gaps += [(path, why) for path in scanner.unread_indexes]
        return shortened([f"{self.workspace.display(Path(path))}: {why}" for path, why in sorted(gaps)])

    def _start_saving(self) -> None:
        self._background_scanner = self._new_scanner()
        thread = ThreadPoolExecutor(1, "checkpoints-saving")
        self._saving = thread.submit(self._save_the_rest, self._background_scanner, list(self._included))
        thread.shutdown(wait=False)

    def _start_repacking(self) -> None:
        if not self._repacking and any(pack_set.is_orphaned for pack_set in self.objects.packs):
            self._repacking = threading.Timer(
                _SAVING_DELAY, repack_orphans, [ObjectStore(self.objects.folder)]
            )
            self._repacking.start()

    def _save_the_rest(self, scanner: Scanner, shown: Sequence[str]) -> None:
        """Saves the deferred files. If that fails, the next snapshot tries again and reports the cause."""
        self._may_save.wait(_SAVING_DELAY)
        with suppress(CheckpointError), scanner.objects.locked():
            checkpoint = scanner.scan(shown=shown)
            scanner.objects.flush()
            with self._live.open("a") as live:
                live.write(f"{checkpoint}\n")  # so that a collection keeps it

    def _take_over(self) -> None:
        assert self._background_scanner
        self._scanner.close()
        self._scanner, self._background_scanner, self._saving = self._background_scanner, None, None

    def keep(self, write_tree: Callable[[], str]) -> str:
        """Stores the tree that `write_tree` builds as durably as a checkpoint, and returns its id.

        Blocking.
        """
        with self.objects.locked():
            tree = write_tree()
            self.objects.flush()
            assert self._live_descriptor is not None, "a snapshot comes first"
            os.write(self._live_descriptor, f"{tree}\n{self._last}\n".encode())
            self.on_taken(tree)
        return tree

    def note_failure(self) -> None:
        """Records when writing the session's log failed, in an empty file, which even a full disk allows."""
        with suppress(OSError):
            self._live.with_name(f"{self.session_id}-{secrets.token_hex(4)}{FAILED}").touch(0o600)

    def _snapshot_and_remember(self, include: Sequence[str], depth: Depth) -> Snapshot:
        snapshot = self.take(writing=include, depth=depth)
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
        self._exit_watcher = start_exit_watcher(self._live)
        return descriptor

    def _record_crashes(self, now: str) -> None:
        for live in self._live.parent.glob(f"{self.session_id}-*"):
            # A vanished file or a damaged old checkpoint must not fail this snapshot.
            with suppress(FileNotFoundError, CheckpointError):
                if not (live.name.endswith(FAILED) or is_open(live)):
                    record_crash(live, self.trees, self.workspace.root, now)

    def _close(self) -> None:
        if self._background_scanner and self._saving:
            self._background_scanner.contents.stopped = True
            self._saving.result()
            self._take_over()
        self._scanner.close()
        if self._repacking:
            self._repacking.cancel()
            self._repacking.join()
        if self._live_descriptor is None:
            return
        # Under the lock, so that a collection sees this session either as live or with its whole log.
        with suppress(CheckpointError), self.objects.locked():
            self._live.unlink(missing_ok=True)
            self._scanner.contents.save()
        os.close(self._live_descriptor)
        self.objects.packs.close()
        if self._exit_watcher:
            self._exit_watcher.kill()
            self._exit_watcher.communicate()
