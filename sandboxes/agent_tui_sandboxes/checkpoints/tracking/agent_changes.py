"""The agent's share of what has changed, and that share as pairs of trees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..store import Checkpoints
from ..trees import (
    Difference,
    Entry,
    Trees,
    has_content,
    is_folder,
    is_ignored,
    prefix_of,
    root_name,
    shallow,
    write_tree,
)

# Who wrote a file that is left out of the agent's work.
Author = Literal["other", "both", "unknown"]


@dataclass
class AgentChanges:
    start: str  # the checkpoint that it began from
    changes: dict[str, list[Difference]] = field(default_factory=dict)  # several if others came between
    unsure: set[str] = field(default_factory=set)  # counted in, although someone else may have written them
    left: dict[str, Author] = field(default_factory=dict)
    mixed: set[str] = field(default_factory=set)  # those of `left` that the agent changed too, unless ignored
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
        """Pairs of trees that differ by this work alone, oldest first. Blocking: call from `in_thread`.

        Where others wrote too, no two checkpoints do, so the trees are `end` with the work's paths replaced.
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
        """A folder comes empty, so that what others have put in it is on neither side."""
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
