"""The write log's format, and what its records say about each path.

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

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

AS_CHECKPOINT = "="
UNKNOWN = "?"
SYNCHRONIZED = b"S - \n"
_RECORD = re.compile(rb"^([BWCUXT?S]) (\S+) ((?:[0-9a-f]{2})*)\n", re.MULTILINE)


class Record(NamedTuple):
    kind: str
    value: str
    path: str


def parse_records(data: bytes) -> Iterator[Record]:
    """Skips what is malformed, such as a line that a crash cut short."""
    for kind, value, path in _RECORD.findall(data):
        yield Record(kind.decode(), value.decode("latin-1"), os.fsdecode(bytes.fromhex(path.decode())))


@dataclass
class PathHistory:
    """One path between two checkpoints."""

    start: str = AS_CHECKPOINT  # what the agent's last run of changes began from, as in a W record
    stamp: str = ""  # how that run left it; empty if the agent has changed nothing
    found: str = AS_CHECKPOINT  # what someone else has made of it since
    is_open: bool = False
    is_overwritten: bool = False  # by someone else, after the agent's last change
    has_earlier_work: bool = False  # of the agent's, which is mixed into `start`
    is_verified: bool = True  # the tracker lived to look for an X

    def change(self, stamp: str) -> None:
        if self.found != AS_CHECKPOINT:
            self.has_earlier_work = bool(self.stamp)
            self.start, self.found = self.found, AS_CHECKPOINT
        self.stamp = stamp
        self.is_open = self.is_overwritten = False


@dataclass
class PathHistories:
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
        """A file that is still open counts as changed."""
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
