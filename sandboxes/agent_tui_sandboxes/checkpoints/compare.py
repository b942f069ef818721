"""Describes the differences between two checkpoints, as lists of changes and as diffs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..files.diffs import count_changes, unified
from ..secrets.detection import is_secret_path
from .coverage import CACHES
from .objects import CheckpointError, ObjectStore
from .secret_copies import is_secret
from .trees import EXPECTED, PENDING, Difference, Entry, has_content

MAX_DIFF_CHARACTERS = 60_000
MAX_TEXT_BYTES = 2 << 20  # larger files are compared, but not line by line
MAX_COUNTED_FILES = 300
MAX_NOTES = 20
Kind = Literal["added", "modified", "deleted"]


@dataclass(frozen=True)
class Change:
    """A file that was added, modified or deleted."""

    path: str
    kind: Kind
    added: int = 0  # lines
    removed: int = 0


@dataclass(frozen=True)
class FileDiff(Change):
    """A changed file with its unified diff."""

    diff: str = ""


@dataclass(frozen=True)
class Comparison:
    """Everything that differs between two checkpoints."""

    changes: list[Change] = field(default_factory=list)
    diff: str = ""  # truncated at MAX_DIFF_CHARACTERS
    uncovered: list[str] = field(default_factory=list)  # notes on changes to paths that no checkpoint covers
    ignored: list[Change] = field(default_factory=list)  # files that git ignores: no counts, and no diff


def text_of(objects: ObjectStore, entry: Entry | None) -> str | None:
    """An entry's text, or None if it is missing, binary or too large."""
    if entry is None or not has_content(entry) or not objects.has(entry.id):
        return None
    if objects.is_larger(entry.id, MAX_TEXT_BYTES):
        return None
    data = objects.read(entry.id)
    if len(data) > MAX_TEXT_BYTES or b"\0" in data:
        return None
    return data.decode(errors="surrogateescape")


def is_appended(objects: ObjectStore, old: Entry, new: Entry | None) -> bool:
    """Whether the new content starts with the old."""
    if not (new and old.kind == new.kind == "file"):
        return False
    later, rest = objects.stream(new.id), b""
    try:
        for piece in objects.stream(old.id):
            while len(rest) < len(piece) and (more := next(later, b"")):
                rest += more
            if not rest.startswith(piece):
                return False
            rest = rest[len(piece) :]
    except CheckpointError:
        return False
    return True


def change_of(difference: Difference) -> Change | None:
    """The change to a file. None for folders, ignored files and paths that are not covered."""
    return None if difference.ignored else _any_change(difference)


def _any_change(difference: Difference) -> Change | None:
    was, now = has_content(difference.old), has_content(difference.new)
    if not difference.covered or not (was or now):
        return None
    return Change(difference.path, "modified" if was and now else "added" if now else "deleted")


def secret_changes(differences: Iterable[Difference]) -> list[Change]:
    """The changes to secret files, which `describe` reports only as notes."""
    return [
        Change(path, "modified" if old and new else "added" if new else "deleted")
        for path, old, new in differences
        if is_secret(old) or is_secret(new)
    ]


def file_diff(objects: ObjectStore, difference: Difference, change: Change) -> FileDiff:
    old, new = (entry if has_content(entry) else None for entry in (difference.old, difference.new))
    remarks = []
    body = ""
    if old and new and (old.kind, old.mode) != (new.kind, new.mode):
        remarks.append(f"{_nature(old)} became {_nature(new)}")
    if is_secret_path(change.path):
        remarks.append("may hold secrets, so its content is not shown")
    elif not (old and new and old.id == new.id):
        before, after = text_of(objects, old), text_of(objects, new)
        if (old and before is None) or (new and after is None):
            remarks.append("binary or large, so its content is not shown")
        else:
            body = unified(change.path, before, after)
    diff = (
        body or unified(change.path, "a" if old else None, "b" if new else None).partition("\n@@ ")[0] + "\n"
    )
    diff += "".join(f"\\ {remark}\n" for remark in remarks)
    return FileDiff(change.path, change.kind, *count_changes(body), diff)


def _nature(entry: Entry) -> str:
    return "a link" if entry.kind == "link" else f"mode {entry.mode:o}"


def describe(objects: ObjectStore, differences: Iterable[Difference]) -> Comparison:
    changes: list[Change] = []
    ignored: list[Change] = []
    notes = []
    diff = ""
    for difference in differences:
        change = change_of(difference)
        if change and len(changes) < MAX_COUNTED_FILES:
            detail = file_diff(objects, difference, change)
            change = Change(change.path, change.kind, detail.added, detail.removed)
            diff += detail.diff if len(diff) <= MAX_DIFF_CHARACTERS else ""
        if change:
            changes.append(change)
        elif change := _any_change(difference):
            ignored.append(change)
        elif note := uncovered_note(difference):
            notes.append(note)
    if len(diff) > MAX_DIFF_CHARACTERS or len(changes) > MAX_COUNTED_FILES:
        diff = diff[: diff.rfind("\n", 0, MAX_DIFF_CHARACTERS) + 1] + "\\ The rest of the diff is not shown\n"
    return Comparison(changes, diff, shortened(notes), ignored)


def uncovered_note(difference: Difference) -> str | None:
    path, old, new = difference
    whys = [entry.why for entry in (old, new) if entry and entry.why]
    if not whys or path.rpartition("/")[2] in CACHES:
        return None
    if old and new and old.why == new.why and old.id.partition(":")[2] == new.id.partition(":")[2]:
        return None  # only its inode differs, as after it was put back
    if new and PENDING in whys:
        return None
    if old and new and len(whys) == 1 and whys[0] in EXPECTED:
        return None  # it has only entered or left coverage
    happened = "changed" if old and new else "created" if new else "removed"
    return f"{path} was {happened} but is not covered: {whys[-1]}"


def shortened(notes: list[str]) -> list[str]:
    notes = list(dict.fromkeys(notes))
    return notes if len(notes) <= MAX_NOTES else [*notes[:MAX_NOTES], f"and {len(notes) - MAX_NOTES:,} more"]
