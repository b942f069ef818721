"""The write log, in which a sandbox's tracker records the files that commands change.

A record is a line: KIND VALUE PATH, with the absolute path in hex.

    B  a tracker has started
    W  a command is about to change the path. VALUE is `=` if the last checkpoint or the agent left it as it
       is. Otherwise it is what is there: `-` for nothing, MODE:CONTENT in octal and hex, or `?` if too large
    C  it was changed, and is closed again. VALUE is its stamp: `-`, MODE, or MODE:SIZE:MTIME:INODE
    U  it is closed again, unchanged
    X  someone else has changed it since its C
    T  a command changes something in this bulk folder
    ?  a command made a call that could not be read
    S  the host has asked for the log to be brought up to date
"""

import math
import os
import re
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

AS_CHECKPOINT = "="
UNKNOWN = "?"
SYNCHRONIZED = b"S - \n"
_RECORD = re.compile(rb"^([BWCUXT?S]) (\S+) ((?:[0-9a-f]{2})*)\n", re.MULTILINE)
FOLDER = "writes"  # in the project's state folder: a log for each open session, and for each that crashed
Phase = Literal["before", "after"]


class Record(NamedTuple):
    """One line of the write log."""

    kind: str
    value: str
    path: str


def parse_records(data: bytes) -> Iterator[Record]:
    """Parses the write log's lines, skipping malformed ones, such as one that a crash cut short."""
    for kind, value, path in _RECORD.findall(data):
        yield Record(kind.decode(), value.decode("latin-1"), os.fsdecode(bytes.fromhex(path.decode())))


@dataclass
class PathHistory:
    """What the write log says about one path between two checkpoints."""

    start: str = AS_CHECKPOINT  # the state before the agent's latest changes, as in a W record
    stamp: str = ""  # the state after them; empty if the agent has changed nothing
    found: str = AS_CHECKPOINT  # the state after someone else's later change
    is_open: bool = False
    is_overwritten: bool = False  # by someone else, after the agent's last change
    has_earlier_work: bool = False  # `start` includes earlier changes by the agent
    is_verified: bool = True  # the tracker lived long enough to check for others' changes

    def change(self, stamp: str) -> None:
        if self.found != AS_CHECKPOINT:
            self.has_earlier_work = bool(self.stamp)
            self.start, self.found = self.found, AS_CHECKPOINT
        self.stamp = stamp
        self.is_open = self.is_overwritten = False


@dataclass
class PathHistories:
    """The history of every path in a stretch of the write log."""

    paths: dict[str, PathHistory] = field(default_factory=dict)
    bulk_folders: set[str] = field(default_factory=set)
    is_complete: bool = True

    @classmethod
    def starting_with(cls, open_paths: Iterable[str]) -> "PathHistories":
        return cls({path: PathHistory(is_open=True) for path in open_paths})

    @property
    def open_paths(self) -> set[str]:
        return {path for path, history in self.paths.items() if history.is_open}

    def follow(self, records: Iterable[Record]) -> None:
        for kind, value, path in records:
            if kind == "B":
                self.end(is_verified=False)
            elif kind == "T":
                self.bulk_folders.add(path)
            elif kind == "?":
                self.is_complete = False
            elif kind == "W":
                self._open(self.paths.setdefault(path, PathHistory()), value)
            elif history := self.paths.get(path):
                self._close(history, kind, value)

    def end(self, is_verified: bool) -> None:
        """Ends this stretch of the log. A file that is still open counts as changed."""
        for history in self.paths.values():
            if history.is_open:
                history.change(UNKNOWN)
            history.is_verified &= is_verified

    def _open(self, history: PathHistory, found: str) -> None:
        history.is_open = history.is_verified = True
        if found != AS_CHECKPOINT:
            history.found = found
            history.is_overwritten = bool(history.stamp)

    def _close(self, history: PathHistory, kind: str, stamp: str) -> None:
        if kind == "C":
            history.change(stamp)
        elif kind == "U":
            history.is_open = False
        else:
            history.is_overwritten = bool(history.stamp)


class WriteLog:
    """The host's handle on one session's write log. It also counts commands that run with no tracker."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.since = time.time()  # when the last checkpoint that missed nothing began
        self._time_file: Path | None = None
        self.untracked_starts = 0  # how many commands have started where no tracker sees them
        self._untracked_running = 0
        self._untracked_end = 0.0
        self._ask: Callable[[Phase], Awaitable[bool]] | None = None

    @classmethod
    def create(cls, state_folder: Path, session_id: str) -> "WriteLog":
        """A new write log for a session. Its file is made only once a sandbox needs it."""
        return cls(state_folder.resolve() / FOLDER / f"{session_id}-{secrets.token_hex(4)}.log")

    @property
    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    @property
    def has_tracker(self) -> bool:
        """Whether the last sandbox that started had a write tracker."""
        return self._ask is not None

    @property
    def untracked_until(self) -> float:
        """The Unix time up to which a command that no tracker sees may have written."""
        return math.inf if self._untracked_running else self._untracked_end

    def touch(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))

    def share_checkpoint_time(self, file: Path) -> None:
        """Makes a file whose time is always `since`, for a tracker to read."""
        file.touch()
        os.utime(file, (self.since, self.since))
        self._time_file = file

    def note_checkpoint(self, began: float) -> None:
        """Tells the tracker that all files from before this Unix time are saved."""
        self.since = began
        if self._time_file:
            with suppress(FileNotFoundError):  # the sandbox has been closed
                os.utime(self._time_file, (began, began))

    async def attach(self, ask: Callable[[Phase], Awaitable[bool]]) -> None:
        """Connects a new sandbox. `ask` makes its tracker synchronize, and returns whether it is alive."""
        self._ask = ask
        if not await self.synchronize("after"):
            self._ask = None

    async def synchronize(self, phase: Phase) -> bool | None:
        """Has the tracker bring the log up to date, and returns whether it did. None if none is running."""
        size = self.size
        return self.size > size if self._ask and await self._ask(phase) else None

    def begin_untracked(self) -> Callable[[], None]:
        """Notes an untracked command's start.

        Returns a function to call when it and its children have ended.
        """
        self.untracked_starts += 1
        self._untracked_running += 1

        def end() -> None:
            self._untracked_running -= 1
            self._untracked_end = time.time()

        return end

    def claim(self, paths: Collection[Path]) -> None:
        """Attributes to the agent what the host changes at or under these paths because of a command."""
        records = "".join(f"T - {bytes(path).hex()}\n" for path in paths)
        with suppress(OSError), open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(records.encode())

    def records_from(self, offset: int) -> tuple[list[Record], int]:
        """The complete records after an offset, and the offset to go on from."""
        data = self.read(offset, self.size)
        end = data.rfind(b"\n") + 1
        return list(parse_records(data[:end])), offset + end

    def read(self, begin: int, end: int) -> bytes:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(begin)
            return file.read(max(0, end - begin))
        return b""


def files_of(state_folder: Path, session_id: str = "*") -> list[Path]:
    return sorted((state_folder.resolve() / FOLDER).glob(f"{session_id}-*"))


def remove_stale(state_folder: Path, sessions: Collection[str]) -> None:
    """Removes deleted sessions' write logs. One with no `.json` file stays: its session may be new."""
    for file in files_of(state_folder):
        with suppress(FileNotFoundError):
            if file.name.partition("-")[0] not in sessions and file.with_suffix(".json").exists():
                file.with_suffix(".log").unlink(missing_ok=True)
                file.with_suffix(".json").unlink()


class CreatedFiles:
    """Follows the write log to know which files commands have created."""

    def __init__(self, log: WriteLog) -> None:
        self._log = log
        self._offset = 0
        self._stamps: dict[str, str] = {}  # as the last command left each; empty until it is closed
        self._lock = threading.Lock()

    def has(self, path: Path) -> bool:
        """Whether a command made the file, and no one else has changed it since. Blocking."""
        with self._lock:
            self._catch_up()
            return _is_as_left(str(path), self._stamps.get(str(path), ""))

    def _catch_up(self) -> None:
        records, self._offset = self._log.records_from(self._offset)
        for kind, value, path in records:
            if kind == "W" and value == "-":
                self._stamps[path] = ""
            elif kind == "X" or (kind == "W" and value != AS_CHECKPOINT):
                self._stamps.pop(path, None)
            elif kind == "C" and path in self._stamps:
                self._stamps[path] = value


def _is_as_left(path: str, stamp: str) -> bool:
    try:
        found = Path(path).lstat()
    except OSError:
        return False
    return stamp.split(":")[1:3] == [str(found.st_size), str(found.st_mtime_ns)]
