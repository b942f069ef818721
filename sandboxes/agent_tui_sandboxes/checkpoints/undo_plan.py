"""Works out the edits that undo the agent's changes while keeping everyone else's."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..git.host_git import GitError, HostGit
from ..git.layout import GitLayout
from .compare import is_appended, shortened, uncovered_note
from .contents import stamp
from .coverage import CACHES
from .crashes import crash_after
from .databases import unsafe_edits
from .objects import EMPTY_BLOB
from .secret_copies import SecretCopies, is_secret, version_of
from .snapshots import Checkpoints
from .trees import EXPECTED, Difference, Entry, has_content, is_folder, shallow

Span = tuple[Entry | None, Entry | None]  # a path's entry before and after


class ChangeRange(NamedTuple):
    """The changes between two checkpoints, to be undone."""

    before: str
    after: str | None  # None: up to the present
    # For a step that was cut short, the Unix times between which it can have written.
    window: tuple[float, float] | None = None
    only: frozenset[str] | None = None  # limits it to these paths (see `as_logged`) and their folders


@dataclass
class UndoEdits:
    """The edits that an undo would make, and what it would have to leave."""

    edits: dict[str, Difference] = field(default_factory=dict)  # from what is there now, by path
    conflicts: dict[str, str] = field(default_factory=dict)  # path: why it is left alone
    blocked: dict[str, Difference] = field(default_factory=dict)  # the edits that the conflicts prevent
    uncovered: list[str] = field(default_factory=list)
    moves: dict[str, str] = field(default_factory=dict)  # uncovered paths to move back, from: to
    paths: list[str] = field(default_factory=list)  # every path changed, even if already undone


class _Conflict(Exception):
    pass


def plan_undo_edits(checkpoints: Checkpoints, ranges: Sequence[ChangeRange]) -> UndoEdits:
    """The edits that undo these ranges, which are given oldest first. Blocking."""
    planner = _Planner(checkpoints)
    for change_range in ranges:
        planner.add(change_range)
    return planner.finish()


def as_logged(path: str) -> str:
    """The path as a session's log stores it, with undecodable bytes replaced."""
    return path if path.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", path)


def _path_and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _among(only: frozenset[str], differences: Iterable[Difference]) -> Iterator[Difference]:
    around = {folder for path in only for folder in _path_and_parents(path)}
    for difference in differences:
        path = as_logged(difference.path)
        if path in around or not only.isdisjoint(_path_and_parents(path)):
            yield difference


def _is_unstorable(entry: Entry | None) -> bool:
    """Whether the entry was left out as too large, unreadable or special.

    A file that becomes so has changed, unlike one that becomes ignored.
    """
    return entry is not None and entry.why not in ("", *EXPECTED)


def _found_entries(steps: Sequence[Difference]) -> list[Entry | None]:
    """A path's entry before the first step, and after each change that someone else made between steps."""
    later = (step.old for last, step in pairwise(steps) if version_of(last.new) != version_of(step.old))
    return [steps[0].old, *later]


def _inode(entry: Entry | None) -> str | None:
    return entry.id.partition(":")[0] if entry and entry.why else None


class _Planner:
    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        self.trees = checkpoints.trees
        self.spans: dict[str, list[Span]] = {}
        self.vanished: dict[str, str] = {}  # stamp: path, of uncovered things that may only have moved
        self.uncovered: list[Difference] = []
        self.history: dict[str, list[Difference]] = {}  # by path, covered or not
        self.result = UndoEdits()
        self.now = ""
        self.befores: list[str] = []

    def add(self, change_range: ChangeRange) -> None:
        after = change_range.after or self.checkpoints.take().id
        self.befores.append(change_range.before)
        differences = self.trees.differences(change_range.before, after)
        if change_range.only is not None:
            differences = _among(change_range.only, differences)
        if change_range.window:
            differences = self._within(*change_range.window, differences)
        for difference in differences:
            path, old, new = difference
            self.history.setdefault(path, []).append(difference)
            if not difference.covered:
                self._add_uncovered(difference)
            spans = self.spans.get(path, [])
            if spans and spans[-1][1] == old and (difference.covered or _is_unstorable(old)):
                spans[-1] = (spans[-1][0], new)
            elif difference.covered or (has_content(old) and _is_unstorable(new)):
                self.spans[path] = [*spans, (old, new)]

    def _within(self, began: float, limit: float, differences: Iterable[Difference]) -> Iterator[Difference]:
        """Yields the differences that, by their time, a crashed step can have made.

        Deletions always count.
        """
        checkpoints = self.checkpoints
        checkpoints.take()  # the first one records a crash
        crash = crash_after(checkpoints.objects.folder, checkpoints.session_id, began)
        for difference in differences:
            path, _, new = difference
            if not new or crash.time_of(checkpoints.workspace.root, path, new) < min(limit, crash.happened):
                yield difference
            elif has_content(new):
                self.result.uncovered.append(f"{path} was written after the step had ended, so that stays")

    def _add_uncovered(self, difference: Difference) -> None:
        self.uncovered.append(difference)
        if difference.old and difference.old.why and difference.old.id and difference.new is None:
            self.vanished.setdefault(difference.old.id, difference.path)

    def finish(self) -> UndoEdits:
        paths = sorted(path for path, spans in self.spans.items() if any(old != new for old, new in spans))
        self.now = self.checkpoints.take(paths).id
        secrets = {edit.path: edit for edit in self._secret_edits()}
        self.result.paths = sorted({*paths, *secrets})
        self.uncovered = [it for it in self.uncovered if it.path not in secrets]
        for path in (path for path in paths if path not in secrets):
            current = shallow(self.trees.find(self.now, path))
            try:
                wanted = self._wanted(path, current)
            except _Conflict as conflict:
                if self._only_added_to_ignored(path):
                    self.result.uncovered.append(f"{path} is ignored, and stays: {conflict}")
                    continue
                self.result.conflicts[path] = str(conflict)
                self.result.blocked[path] = Difference(path, current, self.spans[path][0][0])
                continue
            if wanted != current:
                self.result.edits[path] = Difference(path, current, wanted)
        self._keep_databases_whole()
        self._keep_renamed()
        self.result.edits |= {path: edit for path, edit in secrets.items() if edit.old != edit.new}
        self._move_back()
        self._keep_occupied_folders()
        self._require_parents()
        self.result.uncovered = shortened([*self._uncovered_notes(), *self.result.uncovered])
        return self.result

    def _secret_edits(self) -> Iterator[Difference]:
        """Edits for secret files that only the agent wrote.

        One that anyone else has written is left alone.
        """
        histories = {
            path: steps
            for path, steps in self.history.items()
            if any(is_secret(it.old) or is_secret(it.new) for it in steps)
        }
        found = {path: _found_entries(steps) for path, steps in histories.items()}
        theirs = {_inode(entry) for entries in found.values() for entry in entries} - {None}
        for path, steps in histories.items():
            first, last = steps[0].old, steps[-1].new
            if len(found[path]) > 1 or not self._can_restore(path, first):
                continue
            if _inode(last) in theirs - {_inode(first)} or self._moved_from(path.rpartition("/")[0]):
                continue  # someone's secret was moved here
            current = shallow(self.trees.find(self.now, path))
            if version_of(current) == version_of(first):
                yield Difference(path, current, current)
            elif version_of(current) == version_of(last) and (
                is_secret(last) or has_content(last) or not last
            ):
                yield Difference(path, current, first)

    def _can_restore(self, path: str, entry: Entry | None) -> bool:
        objects = self.checkpoints.objects
        if entry and is_secret(entry):
            return SecretCopies(objects.folder, self.checkpoints.session_id).find(path, entry) is not None
        return entry is None or (has_content(entry) and objects.has(entry.id))

    def _only_added_to_ignored(self, path: str) -> bool:
        """Whether the agent only created or appended to an ignored file, such as a log.

        That is no conflict.
        """
        objects = self.checkpoints.objects
        for old, new in self.spans[path]:
            if not Difference(path, old, new).ignored:
                return False
            if old and not is_appended(objects, old, new):
                return False
        return True

    def _keep_databases_whole(self) -> None:
        edits, root = self.result.edits, self.checkpoints.workspace.root
        for path, why in list(unsafe_edits(self.trees, root, self.now, self.befores, edits)):
            self.result.conflicts[path], self.result.blocked[path] = why, edits.pop(path)

    def _keep_renamed(self) -> None:
        """Keeps a renamed file under its new name if its old name cannot be restored."""
        edits, waiting = self.result.edits, list(self.result.conflicts)
        holders: dict[str, list[str]] = {}  # by content
        for path in edits if waiting else ():
            for _, new in self.spans[path]:
                if new and has_content(new) and new.id != EMPTY_BLOB:
                    holders.setdefault(new.id, []).append(path)
        while waiting:
            origin = waiting.pop()
            lost = (old.id for old, new in self.spans[origin] if old and old != new)
            for path in {path for content in lost for path in holders.pop(content, ())} & edits.keys():
                self.result.blocked[path] = edits.pop(path)
                self.result.conflicts[path] = f"it holds what {origin} had, which cannot go back"
                waiting.append(path)

    def _move_back(self) -> None:
        """Moves back uncovered files, such as secret or huge ones, that were only renamed."""
        edits = self.result.edits
        for path, old, new in self.uncovered:
            origin = self.vanished.get(new.id) if new and new.why and not old else None
            if origin is None or origin in edits or self._stat(origin):
                continue
            parent = origin.rpartition("/")[0]
            above = edits[parent].new if parent in edits else self.trees.find(self.now, parent)
            found = self._stat(path)
            if new and found and stamp(found) == new.id and (not parent or is_folder(above)):
                self.result.moves[path] = origin

    def _uncovered_notes(self) -> list[str]:
        moves = self.result.moves
        moved = {*moves, *moves.values()}
        # One note a path, and none for what came and went.
        first = {it.path: it.old for it in reversed(self.uncovered)}
        last = {it.path: it for it in self.uncovered if it.path not in moved}
        notes = (
            uncovered_note(it._replace(old=first[path])) or uncovered_note(it)
            for path, it in last.items()
            if first[path] or it.new
        )
        return [*filter(None, notes), *(f"{path} moves back to {origin}" for path, origin in moves.items())]

    def _wanted(self, path: str, current: Entry | None) -> Entry | None:
        if current and current.why and current != self.spans[path][-1][1]:
            raise _Conflict(f"it is not covered now: {current.why}")
        if origin := self._moved_from(path):
            raise _Conflict(f"it was moved here from {origin}, which no checkpoint covers")
        wanted = current
        for old, new in reversed(self.spans[path]):
            wanted = self._merged(wanted, old, new)
        if wanted and wanted != current and has_content(wanted):
            self._require_content(wanted)
        if current and current.why:
            if not has_content(wanted):
                return (
                    current  # replace an unsaved file only to restore earlier content, never just delete it
                )
            self.result.uncovered.append(f"{path} gets its earlier content back, which cannot be undone")
        return wanted

    def _moved_from(self, path: str) -> str | None:
        while self.vanished and path in self.spans:
            if (found := self._stat(path)) and stamp(found) in self.vanished:
                return self.vanished[stamp(found)]
            path = path.rpartition("/")[0]
        return None

    def _stat(self, path: str) -> os.stat_result | None:
        with suppress(OSError):
            return os.lstat(self.checkpoints.workspace.root / path)
        return None

    def _merged(self, current: Entry | None, old: Entry | None, new: Entry | None) -> Entry | None:
        """`current` with the change from `old` to `new` reversed."""
        if current == new:
            return old
        if old in (current, new) or (is_folder(current) and is_folder(old)):
            return current
        if is_folder(current) and is_folder(new):
            return old
        if current is None:
            raise _Conflict("it has been deleted since")
        if not (old and new and current.kind == old.kind == new.kind == "file"):
            raise _Conflict("it has been changed since" if new else "it has been created again since")
        mode = old.mode if current.mode == new.mode else current.mode
        if old.id in (current.id, new.id):
            return Entry("file", current.id, mode)
        return Entry("file", old.id if current.id == new.id else self._merged_text(current, new, old), mode)

    def _merged_text(self, ours: Entry, base: Entry, theirs: Entry) -> str:
        objects = self.checkpoints.objects
        with objects.explained(), tempfile.TemporaryDirectory(prefix="agent-tui-merge-") as name:
            folder = Path(name)
            for entry in (ours, base, theirs):
                self._require_content(entry)
                (folder / entry.id).write_bytes(objects.read(entry.id))
            # Outside any repository, so that no attributes or merge drivers apply.
            variables = {"GIT_DIR": name, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
            git = HostGit(
                self.checkpoints.workspace, GitLayout(folder, folder, folder), folder, 30, variables
            )
            try:
                merged = git.run("merge-file", "--stdout", ours.id, base.id, theirs.id)
            except GitError:
                raise _Conflict("it has been changed since, in a way that cannot be merged") from None
            return objects.write("blob", os.fsencode(merged))

    def _require_content(self, entry: Entry) -> None:
        if not self.checkpoints.objects.has(entry.id):
            raise _Conflict(
                "its earlier content is not in the store; exports and backups leave out files with secrets"
            )

    def _keep_occupied_folders(self) -> None:
        edits = self.result.edits
        for path, old, new in sorted(edits.values(), reverse=True):
            if not is_folder(old) or is_folder(new):
                continue
            children = self.trees.children(self.trees.find(self.now, path)).items()
            lasting = (name for name, entry in children if not (name in CACHES and entry.why in EXPECTED))
            paths = {f"{path}/{name}" for name in lasting} - self.result.moves.keys()
            if any(edit is None or edit.new for edit in map(edits.get, paths)):
                del edits[path]
                if new:
                    self.result.conflicts[path] = "it is now a folder that holds other files"

    def _require_parents(self) -> None:
        edits = self.result.edits
        for path, _, new in sorted(edits.values()):
            parent = path.rpartition("/")[0]
            while new and parent:
                entry = edits[parent].new if parent in edits else self.trees.find(self.now, parent)
                if has_content(entry):
                    self.result.conflicts[path] = f"{parent} is no longer a folder"
                    del edits[path]
                    break
                parent = parent.rpartition("/")[0]
