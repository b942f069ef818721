"""Tells what a step wrote before a crash from what the user wrote after it. All of it blocks."""

import json
import math
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .objects import write_whole
from .trees import Entry, Trees

CRASHES_FOLDER = "crashes"  # a file for each handle that died, under the name that its live file had
LIVE_FOLDER = "live"  # a file for each open handle, locked by it, with the checkpoints that it has taken
FAILED = "-failed"  # ends the name of a file there whose own time is all that could be recorded
_ENDED = "ended"


@dataclass(frozen=True)
class Crash:
    """Times are Unix times."""

    noticed: float = math.inf
    happened: float = math.inf  # unknown after a power cut
    # By path, the id and time of each changed file when it was noticed. Later steps may rewrite them.
    written: dict[str, tuple[str, float]] = field(default_factory=dict)

    def time_of(self, root: Path, path: str, entry: Entry) -> float:
        """When the file came to be as the entry says, or later."""
        object_id, at = self.written.get(path, (None, 0.0))
        return at if object_id == entry.id else _changed_at(root / path)


def start_exit_watcher(live: Path) -> "subprocess.Popen[bytes]":
    """A process that stamps the file the moment ours ends, which after `kill -9` we cannot do ourselves."""
    with live.open("ab") as file:
        return subprocess.Popen(
            ["/bin/sh", "-c", f'read _; echo {_ENDED} || mv "$0" "$0{FAILED}"', live.absolute()],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )


def record_crash(live: Path, trees: Trees, root: Path, now: str) -> None:
    """Turns a dead handle's file into a record. `now` is the first checkpoint since."""
    lines = live.read_text(errors="replace").split()
    happened = live.stat().st_mtime if _ENDED in lines else math.inf
    written = {}
    # The last one may be the step's result, which did not reach the log.
    for checkpoint in list(filter(trees.objects.is_intact, lines[-3:]))[-2:]:
        for path, _, new in trees.differences(checkpoint, now):
            if new:
                written[path] = (new.id, _changed_at(root / path))
    record = json.dumps(asdict(Crash(time.time(), happened, written)))
    write_whole(trees.objects.folder / CRASHES_FOLDER / live.name, record.encode())
    live.unlink(missing_ok=True)


def crash_after(folder: Path, session_id: str, began: float) -> Crash:
    """The session's first crash since then, or an empty one if none is known."""
    crashes = []
    for file in folder.glob(f"{CRASHES_FOLDER}/{session_id}-*"):
        with suppress(OSError, ValueError, TypeError):
            crashes.append(Crash(**json.loads(file.read_bytes())))
    for file in folder.glob(f"{LIVE_FOLDER}/{session_id}-*{FAILED}"):
        crashes.append(Crash(_changed_at(file), _changed_at(file)))
    later = (crash for crash in crashes if crash.noticed > began)
    return min(later, key=lambda crash: crash.noticed, default=Crash())


def _changed_at(path: Path) -> float:
    """A rename, a change of mode or a copy that keeps times shows only in the second of these."""
    try:
        found = os.lstat(path)
    except OSError:
        return 0.0
    return max(found.st_mtime, found.st_ctime)
