"""Keeps commands from destroying what no checkpoint holds."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from ..backends.isolation.paths import is_inside, outermost
from ..files.confinement import is_protected
from . import contents
from .hard_links import Damage, HeldFiles
from .snapshots import Checkpoints
from .trees import PENDING, PROTECTED, SECRET, SPECIAL, Entry

MAX_MOUNTS = 200
_MAX_NAMED = 5
_REFUSED = re.compile(r"read-?only|resource busy|EROFS|EBUSY", re.IGNORECASE)


@dataclass(frozen=True)
class Action:
    """A command, or another call that may change any file."""

    command: str | None
    cwd: Path
    on_host: bool


@dataclass(frozen=True)
class Objection:
    """Why the user must approve an action first."""

    why: str
    rules: list[str]  # the allow rules that would lift the objection


class Protection:
    """Protects "unsaved" files, which no checkpoint holds, from being destroyed by commands.

    A sandbox mounts them read-only, and on the host removed ones are put back.

    `may_discard`: whether a rule lets commands destroy a path. `is_hidden`: whether a sandbox hides it.
    `rescue_secrets` (blocking) saves secret files that appeared too late to be mounted, and returns notices.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        may_discard: Callable[[Path], bool],
        is_hidden: Callable[[Path], bool],
        on_notice: Callable[[str], None],
        on_progress: Callable[[str], None],
        rescue_secrets: Callable[[], list[str]],
    ) -> None:
        self._rescue_secrets = rescue_secrets
        self._checkpoints = checkpoints
        self._workspace = checkpoints.workspace
        self._may_discard = may_discard
        self._is_hidden = is_hidden
        self._on_notice = on_notice
        self._on_progress = on_progress
        self._own: dict[Path, str] = {}  # the stamps of unsaved files that steps made
        self._has_jobs = False
        self._announced: set[tuple[Path, bool]] = set()
        self._mounted: list[Path] = []  # for the last command
        self._still_mounted: list[Path] = []  # saved by now, but remounting would end background commands
        self._refused: dict[str | None, list[Path]] = {}  # the last command, if it ran into protected paths

    def _read_only(self) -> list[Path]:
        paths = [*self._unsaved(on_host=False), *self._still_mounted]
        return _at_most(MAX_MOUNTS, outermost(paths), self._workspace.roots)

    def mounts(self) -> list[Path]:
        """What a sandbox must mount read-only for the next command, unless it hides the path."""
        gaps = self._checkpoints.gaps.items()
        secrets = [path for path, entry in gaps if entry.why == SECRET and not self._may_discard(path)]
        return [*self._read_only(), *secrets]

    async def objection(self, action: Action) -> Objection | None:
        """Why the user must be asked first: the command was blocked before, or overwrites an unsaved file."""
        paths = self._refused.get(action.command, [])
        if action.on_host and action.command:
            from ..rules.commands.written_files import overwritten  # loads tree-sitter

            paths = [*paths, *await self._unsaved_among(overwritten(action.command, action.cwd))]
        unsaved = {
            it: why for it, why in self._unsaved(action.on_host).items() if it in paths and why != PENDING
        }
        return self._objection(unsaved)

    def objection_to_writing(self, paths: Iterable[Path]) -> Objection | None:
        """Like `objection`, for a tool that names its files, such as `sql`.

        Only files too large to save count.
        """
        large = (path for path in paths if path.is_file() and path.stat().st_size > contents.MAX_FILE_BYTES)
        return self._objection({path: contents.TOO_LARGE for path in large if not self._may_discard(path)})

    def _objection(self, unsaved: Mapping[Path, str]) -> Objection | None:
        why = (
            f"This may destroy {self._listed(unsaved)}, which undo cannot bring back. "
            "A yes lifts the protection until you quit."
        )
        return Objection(why, [self._rule(path) for path in unsaved]) if unsaved else None

    async def _unsaved_among(self, targets: Collection[Path]) -> list[Path]:
        if not targets:
            return []
        await self._checkpoints.snapshot()
        if any(is_inside(target, self._pending()) for target in targets):
            await self.wait_for_saving()
            await self._checkpoints.snapshot()
        return [path for path in self._unsaved(on_host=True) if any(is_inside(it, [path]) for it in targets)]

    async def prepare(self, action: Action, has_jobs: bool) -> None:
        """Waits for background saving if the action needs it. Call it before the action's checkpoint."""
        if not self._checkpoints.has_begun:
            await self._checkpoints.snapshot()
        is_wanted = bool(self._refused) or bool(
            _named(action.command or "", [*self._pending(), *self._mounted])
        )
        self._has_jobs = has_jobs
        self._still_mounted = self._mounted if has_jobs and not is_wanted else []
        must_wait = self._checkpoints.is_saving and (action.on_host or is_wanted)
        if must_wait and self._may_change(action, self._pending()):
            await self.wait_for_saving()

    async def wait_for_saving(self) -> None:
        if not self._checkpoints.has_begun:
            await self._checkpoints.snapshot()
        if self._checkpoints.is_saving:
            self._on_progress("Saving ignored and large files, so that undo can bring them back")
            try:
                await self._checkpoints.saved()
            finally:
                self._on_progress("")

    @asynccontextmanager
    async def guarding(self, action: Action) -> AsyncIterator[list[str]]:
        """Protects unsaved files while the action runs in the block. Enter it after the action's checkpoint.

        The list that it yields is filled afterwards with remarks for the model.
        """
        unsaved = self._unsaved(action.on_host)
        self._announce(unsaved, action.on_host)
        self._refused = {}
        remarks: list[str] = []
        if not action.on_host:
            # These stay read-only even if saved meanwhile, since this action's checkpoint lacks them.
            self._still_mounted = self._mounted = self._read_only()
        if not (action.on_host and unsaved and self._may_change(action, unsaved)):
            yield remarks
            remarks += [f"[{notice}]" for notice in await self._rescue()]
            return
        holds = await asyncio.to_thread(HeldFiles, self._checkpoints.objects.folder, unsaved)
        try:
            yield remarks
        finally:
            damage = await asyncio.shield(asyncio.to_thread(holds.release))
            remarks += self._remarks(action, damage, unsaved)

    async def close(self) -> None:
        """Saves any secret files that commands changed.

        Call it once none runs, before the write log is removed.
        """
        await self._rescue()

    async def _rescue(self) -> list[str]:
        notices = await asyncio.to_thread(self._rescue_secrets)
        for notice in notices:
            self._on_notice(notice)
        return notices

    def explain(self, action: Action, output: str) -> list[str]:
        """Remarks for the model, if a sandboxed command's output suggests that it hit one of these mounts."""
        if action.on_host or not self._mounted or not _REFUSED.search(output):
            return []
        paths = _named(f"{action.command}\n{output}", self._mounted)
        if not paths and ".git/" in output:
            return []
        paths = paths or self._mounted
        gaps = self._unsaved(on_host=False)
        unsaved = {it: why for it, why in gaps.items() if why != PENDING and is_inside(it, paths)}
        self._refused = {action.command: list(unsaved) or paths}
        if unsaved:
            return [
                f"[Read-only, as undo could not bring it back: {self._listed(unsaved)}. {self._how(unsaved)}]"
            ]
        return [
            f"[{self._names(paths)} was read-only while it was being saved for undo. Run the command again.]"
        ]

    def note_step(self, before: Mapping[Path, Entry], after: Mapping[Path, Entry]) -> None:
        """Stops protecting unsaved files that the step created, such as a clone, but not those it moved."""
        may_have_moved = any(path not in after and entry.why != PENDING for path, entry in before.items())
        for path, entry in after.items():
            is_new = path not in before and before.keys().isdisjoint(path.parents) and not may_have_moved
            if entry.why not in (SECRET, contents.KEPT_CHANGING) and (
                is_new or self._is_own(path, before.get(path))
            ):
                self._own[path] = entry.id

    def _unsaved(self, on_host: bool) -> dict[Path, str]:
        return {
            path: entry.why
            for path, entry in self._checkpoints.gaps.items()
            if self._is_exposed(path, entry.why, on_host)
            and not self._is_own(path, entry)
            and not self._may_discard(path)
        }

    def _is_exposed(self, path: Path, why: str, on_host: bool) -> bool:
        if why == PROTECTED:  # a nested repository's history, which a sandbox mounts read-only anyway
            return on_host and is_protected(path.name) and path.parent not in self._workspace.roots
        return why != SPECIAL and (on_host or why != SECRET or not self._is_hidden(path))

    def _is_own(self, path: Path, entry: Entry | None) -> bool:
        if entry is None or path not in self._own:
            return False
        # A background command may still be writing it.
        return self._own[path] == entry.id or (self._has_jobs and _inode(self._own[path]) == _inode(entry.id))

    def _pending(self) -> list[Path]:
        return [path for path, entry in self._checkpoints.gaps.items() if entry.why == PENDING]

    def _may_change(self, action: Action, paths: Collection[Path]) -> bool:
        from ..rules.commands.written_files import known_writes  # loads tree-sitter

        writes = known_writes(action.command, action.cwd) if action.command else None
        return writes is None or any(is_inside(target, paths) for target in writes)

    def _announce(self, unsaved: Mapping[Path, str], on_host: bool) -> None:
        usual = (PENDING, PROTECTED, SECRET) if on_host else (PENDING,)
        fresh = {
            it: why
            for it, why in unsaved.items()
            if why not in usual and (it, on_host) not in self._announced
        }
        if not fresh:
            return
        self._announced.update((path, on_host) for path in fresh)
        effect = (
            "A command on the host cannot be kept from overwriting it, but what one removes is put back."
            if on_host
            else "It is read-only to commands."
        )
        rule = self._rule(min(fresh))
        self._on_notice(
            f"No checkpoint can hold {self._listed(fresh)}. {effect} To lift that: --allow '{rule}'."
        )

    def _remarks(self, action: Action, damage: Damage, unsaved: Mapping[Path, str]) -> list[str]:
        remarks = []
        if back := {path: unsaved[path] for path in damage.put_back}:
            self._refused = {action.command: list(back)}
            remarks.append(
                f"[Put back, as undo could not have done so: {self._listed(back)}. {self._how(back)}]"
            )
        if damage.set_aside:
            remarks.append(
                f"[Replaced files that no checkpoint holds are kept as {self._names(damage.set_aside)}.]"
            )
        if lost := {path: unsaved[path] for path in damage.lost}:
            self._on_notice(
                f"Changed while a command ran, and undo cannot bring it back: {self._listed(lost)}."
            )
        return remarks

    def _how(self, paths: Iterable[Path]) -> str:
        return (
            "If it really must change, run the same command again, and the user is asked. "
            f"The user can also start with --allow '{self._rule(min(paths))}'."
        )

    def _rule(self, path: Path) -> str:
        name = self._workspace.display(path)
        return f"discard({name if '/' in name else f'./{name}'})"

    def _listed(self, unsaved: Mapping[Path, str]) -> str:
        return _first([f"{self._workspace.display(path)} ({why})" for path, why in sorted(unsaved.items())])

    def _names(self, paths: Iterable[Path]) -> str:
        return _first(sorted(map(self._workspace.display, paths)))


def _first(items: list[str]) -> str:
    return ", ".join(items[:_MAX_NAMED]) + (
        f" and {len(items) - _MAX_NAMED:,} more" if items[_MAX_NAMED:] else ""
    )


def _inode(stamp: str) -> str:
    return stamp.partition(":")[0]


def _named(text: str, paths: Iterable[Path]) -> list[Path]:
    found = (path for path in paths if path.name in text)
    return [path for path in found if re.search(rf"(?<![\w.-]){re.escape(path.name)}(?![\w.-])", text)]


def _at_most(limit: int, paths: list[Path], roots: Collection[Path]) -> list[Path]:
    """Shortens the list by replacing paths with the folders that hold most of them, a workspace root last."""
    while len(paths) > limit:
        counts = Counter(folder for path in paths for folder in path.parents if is_inside(folder, roots))
        crowded = (folder for folder, count in counts.items() if count > 1)
        folder = max(crowded, key=lambda it: (it not in roots, counts[it] * len(it.parts)))
        paths = [folder, *(path for path in paths if not is_inside(path, [folder]))]
    return sorted(paths)
