"""Decides which changes between checkpoints are the agent's. Blocking: call from `Checkpoints.in_thread`."""

import math
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agent_tui_sandboxes.files.confinement import fold_case
from agent_tui_sandboxes.secrets.detection import is_secret_content, is_secret_path

from ..snapshots import Checkpoints
from ..trees import (
    Difference,
    Entry,
    IgnoredEntry,
    Trees,
    has_content,
    is_folder,
    is_ignored,
    kept_mode,
    prefix_of,
    root_name,
    shallow,
    write_tree,
)
from .write_log import (
    AS_CHECKPOINT,
    SYNCHRONIZED,
    UNKNOWN,
    PathHistories,
    PathHistory,
    WriteLog,
    parse_records,
)

# Who wrote a file that is left out of the agent's work.
Author = Literal["other", "both", "unknown"]
_KINDS: dict[int, Literal["file", "link", "folder"]] = {
    stat.S_IFREG: "file",
    stat.S_IFLNK: "link",
    stat.S_IFDIR: "folder",
}


@dataclass
class AgentChanges:
    """The agent's changes since a checkpoint, and the changed files that are not attributed to it."""

    start: str  # the checkpoint that the changes start from
    changes: dict[str, list[Difference]] = field(default_factory=dict)  # several if others also wrote
    unsure: set[str] = field(default_factory=set)  # counted as the agent's, but possibly someone else's
    left: dict[str, Author] = field(default_factory=dict)
    mixed: set[str] = field(default_factory=set)  # non-ignored paths of `left` that the agent changed too
    is_all: bool = True  # nothing else has changed

    def add(self, change: Difference) -> None:
        changes = self.changes.setdefault(change.path, [])
        if changes and changes[-1].new == change.old:
            change = change._replace(old=changes.pop().old)
        if change.old != change.new:
            changes.append(change)
        elif not changes:
            del self.changes[change.path]

    def leave(self, difference: Difference, writer: Author) -> None:
        self.is_all = False
        is_file = difference.covered and (has_content(difference.old) or has_content(difference.new))
        if (
            not is_file
            or (difference.ignored and writer != "both")
            or self.left.get(difference.path) == "both"
        ):
            return
        self.left[difference.path] = writer
        if writer == "both" and not difference.ignored:
            self.mixed.add(difference.path)

    @property
    def differences(self) -> list[Difference]:
        return [change for path in sorted(self.changes) for change in self.changes[path]]

    def parts(self, checkpoints: Checkpoints, end: str) -> list[tuple[str, str]]:
        """Pairs of trees that differ by the agent's changes alone, oldest first.

        If others wrote too, no two checkpoints differ that way, so the trees are built from `end` with the
        agent's paths replaced.
        """
        if self.is_all:
            return [(self.start, end)] if self.changes else []

        def tree(entries: Mapping[str, Entry | None]) -> str:
            return checkpoints.keep(lambda: _edited(checkpoints.trees, end, entries))

        return [
            (tree({it.path: it.old for it in layer}), tree({it.path: it.new for it in layer}))
            for layer in self._layers()
        ]

    def _layers(self) -> Iterator[list[Difference]]:
        for place in range(max(map(len, self.changes.values()), default=0)):
            yield [changes[place] for changes in self.changes.values() if place < len(changes)]


class Mark(NamedTuple):
    """A point in time: a checkpoint, and the write log's size before and after it was taken.

    What was logged in between may or may not be in the checkpoint, so it counts on both sides.
    """

    checkpoint: str
    begin: int
    end: int
    is_verified: bool = True  # a tracker was running


@dataclass(frozen=True)
class Scope:
    """What is known, apart from the write log, about who changed files between two checkpoints."""

    declared: Collection[str] = ()  # paths that a file tool wrote
    # Who made any other change. `unsure` counts as the agent's; `unknown` does not.
    rest: Literal["other", "unsure", "unknown"] = "other"
    ended: float = math.inf  # the Unix time by which a dead tracker's commands had ended


class Attribution:
    """Reads the write log from one checkpoint to the next, and collects the agent's changes."""

    def __init__(self, checkpoints: Checkpoints, log: WriteLog, start: Mark) -> None:
        self._checkpoints = checkpoints
        self._log = log
        self._open: set[str] = set()
        self.last = start._replace(begin=0)
        self._read(start)
        self.work = AgentChanges(start.checkpoint)

    @property
    def has_news(self) -> bool:
        return self._log.size > self.last.end

    @property
    def is_idle(self) -> bool:
        """Whether no file is open for writing, and none has been written since the last checkpoint began."""
        return not self._open and self._log.read(self.last.begin, self.last.begin + 64) in (b"", SYNCHRONIZED)

    def written_paths(self) -> set[str]:
        """The paths that commands have written since the last checkpoint began, or still have open."""
        records = parse_records(self._log.read(self.last.begin, self._log.size))
        root = os.path.join(self._checkpoints.workspace.root, "")
        paths = self._open | {it.path for it in records if it.kind in ("W", "C", "T")}
        return {path.removeprefix(root) for path in paths}

    def advance(self, mark: Mark, scope: Scope) -> None:
        before, was_open = self.last, self._open
        try:
            histories = self._read(mark)
            with self._checkpoints.objects.locked():
                _Interval(self._checkpoints, before.checkpoint, mark.checkpoint, scope, self.work).add(
                    histories, was_open
                )
        except BaseException:
            self.last, self._open = before, was_open
            raise

    def _read(self, mark: Mark) -> PathHistories:
        data = self._log.read(self.last.begin, mark.end)
        middle = data.rfind(b"\n", 0, max(0, mark.begin - self.last.begin)) + 1
        histories = PathHistories.starting_with(self._open)
        histories.follow(parse_records(data[:middle]))
        self._open = histories.open_paths if mark.is_verified else set()
        histories.follow(parse_records(data[middle:]))
        histories.end(mark.is_verified)
        self.last = mark._replace(begin=self.last.begin + middle)
        return histories


class _Interval:
    """Decides who made each change between two consecutive checkpoints."""

    def __init__(
        self, checkpoints: Checkpoints, before: str, after: str, scope: Scope, work: AgentChanges
    ) -> None:
        self._checkpoints = checkpoints
        self._workspace = checkpoints.workspace
        self._before, self._after = before, after
        self._scope = scope
        self._work = work
        self._differences = {it.path: it for it in checkpoints.trees.differences(before, after)}

    def add(self, histories: PathHistories, was_open: Collection[str]) -> None:
        own = {self._shown(path): it for path, it in histories.paths.items() if it.stamp}
        own |= dict(self._aliases(own))
        bulk = set(map(self._shown, histories.bulk_folders))
        above_declared = {folder for path in self._scope.declared for folder in _folders_above(path)}
        above_own = {folder for path in (*own, *bulk) for folder in _folders_above(path)}
        rest = self._scope.rest if histories.is_complete else "unsure"
        # A file that stays open, such as a server's log, can be written by anyone, unless it is brand new.
        for path in map(self._shown, was_open):
            if not (changes := self._work.changes.get(path)) or changes[0].old:
                self._work.unsure.add(path)
        for path, history in own.items():
            self._add_tracked(path, history, rest)
        for path, difference in self._differences.items():
            if path in own:
                continue
            is_container = path in above_declared or (path in above_own and not difference.covered)
            if path in self._scope.declared or is_container:
                self._work.add(difference)
            elif rest == "unsure" or (bulk and not bulk.isdisjoint([path, *_folders_above(path)])):
                self._add_unsure(difference)
            else:
                self._work.leave(difference, rest)

    def _add_unsure(self, difference: Difference) -> None:
        self._work.add(difference)
        self._work.unsure.add(difference.path)

    def _add_tracked(self, path: str, history: PathHistory, rest: str) -> None:
        difference = self._differences.get(path)
        is_overwritten = history.is_overwritten or not (history.is_verified or self._is_intact(path, history))
        has_other_writer = is_overwritten or history.start != AS_CHECKPOINT
        if path in self._scope.declared or not has_other_writer:
            if difference:
                self._work.add(difference)
        elif rest == "unsure" or (history.start == UNKNOWN and not is_overwritten):
            if difference:
                self._add_unsure(difference)
        elif not (difference or self._is_covered(path)):
            return
        elif is_overwritten and history.stamp == "-":
            # The agent removed it, so how it left the file is known after all.
            self._work.is_all = False
            self._add_from_copy(path, history, (difference or self._unchanged(path))._replace(new=None))
        elif is_overwritten:
            if difference:
                self._work.leave(difference, "both")
        else:
            self._add_from_copy(path, history, difference or self._unchanged(path))

    def _is_covered(self, path: str) -> bool:
        return Difference(
            path, *(self._checkpoints.trees.find(it, path) for it in (self._before, self._after))
        ).covered

    def _unchanged(self, path: str) -> Difference:
        now = shallow(self._checkpoints.trees.find(self._after, path))
        return Difference(path, now, now)

    def _add_from_copy(self, path: str, history: PathHistory, difference: Difference) -> None:
        """Adds a change to a file that someone else had just written, starting from the tracker's copy."""
        start = self._entry(history.start, difference) if difference.covered else difference.old
        if start and (difference.ignored or not (difference.old or difference.new)):
            start = IgnoredEntry(*start)  # it may be ignored, so keep it out of exports
        self._work.add(difference._replace(old=start))
        if start != difference.old:
            self._work.is_all = False
            if history.has_earlier_work:
                self._work.leave(difference._replace(old=start), "both")

    def _entry(self, copy: str, difference: Difference) -> Entry | None:
        """The checkpoint entry for a file's copy in the write log. A secret file's content is not stored."""
        if copy == "-":
            return None
        with suppress(ValueError, KeyError):
            mode, content = copy.split(":")
            kind = _KINDS[stat.S_IFMT(int(mode, 8))]
            data = bytes.fromhex(content)
            if kind != "file" or not (
                is_secret_path(difference.path) or is_secret_content(difference.path, data)
            ):
                blob = "" if kind == "folder" else self._checkpoints.objects.write("blob", data)
                return Entry(kind, blob, kept_mode(kind, int(mode, 8)))
        return difference.old

    def _is_intact(self, path: str, history: PathHistory) -> bool:
        """Whether the file is as the agent left it, for when the tracker died before it could check."""
        found = self._status(path)
        if history.stamp == UNKNOWN:
            self._work.unsure.add(path)
            return found is None or found.st_ctime < self._scope.ended
        if found is None or stat.S_ISDIR(found.st_mode):
            return history.stamp == (f"{found.st_mode:o}" if found else "-")
        # Inode numbers differ between a virtual machine and its host.
        return history.stamp.startswith(f"{found.st_mode & 0o171777:o}:{found.st_size}:{found.st_mtime_ns}:")

    def _aliases(self, own: dict[str, PathHistory]) -> Iterator[tuple[str, PathHistory]]:
        """Yields files that the agent changed through another name: a hard link, or a different case."""
        others = self._differences.keys() - own.keys()
        if not (others and own):
            return
        find = self._checkpoints.trees.find
        unlisted = (path for path in own if path not in self._differences and not find(self._after, path))
        spellings = {fold_case(path): own[path] for path in unlisted}
        linked = {it.st_ino: path for path in others if (it := self._status(path)) and it.st_nlink > 1}
        inodes = {it.st_ino: own[path] for path in own if linked and (it := self._status(path))}
        for path in others:
            found = self._status(path) if inodes else None
            if history := spellings.get(fold_case(path)) or (inodes.get(found.st_ino) if found else None):
                yield path, history

    def _status(self, path: str) -> os.stat_result | None:
        with suppress(OSError, ValueError):
            return os.lstat(self._workspace.root / path)
        return None

    def _shown(self, path: str) -> str:
        """A faster `Workspace.display`, for thousands of paths."""
        return path.removeprefix(os.path.join(self._workspace.root, ""))


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


class _Folder:
    """A tree that is being edited."""

    def __init__(self, trees: Trees, entry: Entry | None) -> None:
        self._trees = trees
        self._entry = entry if entry and is_folder(entry) else Entry("folder", mode=0o755)
        self._entries = dict(trees.children(self._entry)) if self._entry.id else {}
        self._folders: dict[str, _Folder] = {}

    def folder(self, name: str) -> "_Folder":
        if name not in self._folders:
            self._folders[name] = _Folder(self._trees, self._entries.get(name))
        return self._folders[name]

    def set(self, name: str, entry: Entry | None) -> None:
        """Sets or removes an entry. A folder is added empty, which leaves out what others put in it."""
        self._entries.pop(name, None)
        if is_folder(entry):
            self._folders[name] = _Folder(self._trees, shallow(entry))
        elif entry:
            self._entries[name] = entry

    def write(self) -> Entry:
        entries = self._entries | {name: folder.write() for name, folder in self._folders.items()}
        return self._entry._replace(id=write_tree(self._trees.objects, entries, is_ignored(self._entry)))


def _edited(trees: Trees, checkpoint: str, entries: Mapping[str, Entry | None]) -> str:
    top, roots = _Folder(trees, Entry("folder", checkpoint)), trees.roots(checkpoint)
    for path, entry in sorted(entries.items()):
        if (prefix := prefix_of(path, roots)) is None:
            continue
        folder, above = top.folder(root_name(prefix)), prefix
        *names, last = path.removeprefix(prefix).split("/")
        for name in names:
            if entry is None and above + name in entries and not is_folder(entries[above + name]):
                break
            folder, above = folder.folder(name), f"{above}{name}/"
        else:
            folder.set(last, entry)
    return top.write().id
