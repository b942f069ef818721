"""Puts back files that no checkpoint holds, if a command on the host removes them. Blocking.

On the host they cannot be mounted read-only. Instead a hard link or an open descriptor keeps a removed file's
content, and takes no space. It does not protect against a write in place.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from ..files.confinement import is_protected
from ..secrets.detection import read_small
from .contents import stamp
from .trees import SECRET

HOLDS_FOLDER = "held"
RESCUED_FOLDER = "rescued"  # secret files that a command overwrote; in no backup or export
MAX_FILES = 100_000
_MAX_OPEN = 100
_MAX_SECRET_BYTES = 2 << 20
_EARLIER = ".before-command"


@dataclass(frozen=True)
class _HeldFile:
    path: Path
    top: Path  # the unsaved file or folder that it belongs to
    found: os.stat_result
    handle: Path | BinaryIO
    is_secret: bool
    content: bytes  # of a small secret file, so that it also survives a write in place

    @property
    def is_orphaned(self) -> bool:
        """Whether the file was deleted rather than moved, judging by its count of hard links."""
        if isinstance(self.handle, Path):
            return self.handle.lstat().st_nlink <= self.found.st_nlink
        return os.fstat(self.handle.fileno()).st_nlink < self.found.st_nlink


@dataclass
class Damage:
    """Which of the paths in `HeldFiles` a command harmed, and whether they could be recovered."""

    put_back: set[Path] = field(default_factory=set)
    set_aside: set[Path] = field(default_factory=set)  # the names that replaced files are now under
    lost: set[Path] = field(default_factory=set)


class HeldFiles:
    """Keeps files open or hard-linked during one command, so that deleted ones can be put back.

    `unsaved` maps each path to why no checkpoint has it. A secret file is never linked into the store.
    """

    def __init__(self, store: Path, unsaved: Mapping[Path, str]) -> None:
        self._store = store / HOLDS_FOLDER
        self._folder: Path | None = None
        self._files = ExitStack()
        self._open = 0
        self._holds: list[_HeldFile] = []
        self._unheld: list[tuple[Path, Path]] = []
        for top, why in unsaved.items():
            for path in _files_under(top):
                try:
                    self._hold(top, path, why == SECRET)
                except OSError:
                    self._unheld.append((top, path))
                if len(self._holds) + len(self._unheld) >= MAX_FILES:
                    break

    def _hold(self, top: Path, path: Path, is_secret: bool) -> None:
        found = path.lstat()
        link = None if is_secret else self._link(path)
        if link is None and (self._open >= _MAX_OPEN or not stat.S_ISREG(found.st_mode)):
            raise OSError("It can be neither linked nor opened.")
        self._open += link is None
        handle = link or self._files.enter_context(path.open("rb"))
        content = read_small(path, _MAX_SECRET_BYTES) if is_secret else b""
        self._holds.append(_HeldFile(path, top, found, handle, is_secret, content))

    def _link(self, path: Path) -> Path | None:
        """Hard-links the file under its full path, so that a person can find it after a crash."""
        with suppress(OSError):
            if self._folder is None:
                self._store.mkdir(mode=0o700, exist_ok=True)
                self._folder = Path(tempfile.mkdtemp(dir=self._store))
            link = self._folder / path.relative_to("/")
            link.parent.mkdir(parents=True, exist_ok=True)
            os.link(path, link, follow_symlinks=False)
            return link
        return None

    def release(self) -> Damage:
        """Puts back what was removed, and drops the links and descriptors."""
        damage = Damage(lost={top for top, path in self._unheld if not os.path.lexists(path)})
        # git itself removes and replaces files, so a `.git` is put back only if all of it is gone.
        in_use = {hold.top for hold in self._holds if is_protected(hold.top.name) and _is_whole(hold.top)}
        is_clear = True
        with self._files:
            for hold in (hold for hold in self._holds if hold.top not in in_use):
                try:
                    if _is_overwritten_secret(hold):
                        damage.set_aside.add(
                            save_secret_copy(self._store.parent, hold.path.name, hold.content)
                        )
                    else:
                        _repair(hold, damage)
                except OSError:
                    damage.lost.add(hold.top)
                    is_clear = False
        if self._folder and is_clear:
            shutil.rmtree(self._folder, ignore_errors=True)
        return damage


def save_secret_copy(store: Path, name: str, content: bytes) -> Path:
    """Saves a secret file's content outside the workspace, where it cannot be committed by accident."""
    folder = store / RESCUED_FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor, copy = tempfile.mkstemp(prefix=f"{name[:100]}.", dir=folder)
    with open(descriptor, "wb") as file:
        file.write(content)
    return Path(copy)


def _is_overwritten_secret(hold: _HeldFile) -> bool:
    if not hold.content or not hold.path.is_file():
        return False
    is_moved = hold.path.stat().st_ino != hold.found.st_ino and not hold.is_orphaned
    return not is_moved and not read_small(hold.path, 2 * _MAX_SECRET_BYTES).startswith(hold.content)


def _files_under(top: Path) -> Iterator[Path]:
    if top.is_symlink() or not top.is_dir():
        yield top
        return
    for folder, _, names in os.walk(top):
        yield from (Path(folder, name) for name in names)


def _is_whole(top: Path) -> bool:
    return top.is_file() or (top.is_dir() and any(top.iterdir()))


def _repair(hold: _HeldFile, damage: Damage) -> None:
    now = hold.path.lstat() if os.path.lexists(hold.path) else None
    if now and now.st_ino == hold.found.st_ino:
        # A file that only grew has most likely been appended to.
        if stamp(now) != stamp(hold.found) and now.st_size <= hold.found.st_size:
            damage.lost.add(hold.top)
    elif not hold.is_orphaned:
        return
    elif now is None:
        _put(hold, hold.path)
        damage.put_back.add(hold.top)
    elif hold.is_secret:
        damage.lost.update(
            [] if hold.content and hold.path.is_file() else [hold.top]
        )  # else all of it is still there
    else:
        names = (Path(f"{hold.path}{_EARLIER}{number or ''}") for number in range(1000))
        aside = next(name for name in names if not os.path.lexists(name))
        _put(hold, aside)
        damage.set_aside.add(aside)


def _put(hold: _HeldFile, target: Path) -> None:
    if target.parent.resolve() != target.parent:
        raise OSError("Its folder has become a link.")
    target.parent.mkdir(parents=True, exist_ok=True)
    if hold.top.name == ".git" and hold.path.name == "HEAD" and hold.path.parent == hold.top:
        for name in ("objects", "refs"):  # git needs them even when they are empty
            (hold.top / name).mkdir(exist_ok=True)
    if isinstance(hold.handle, Path):
        os.link(hold.handle, target, follow_symlinks=False)
        return
    mode = hold.found.st_mode & 0o777
    with open(target, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        shutil.copyfileobj(hold.handle, file)
    os.utime(target, ns=(hold.found.st_atime_ns, hold.found.st_mtime_ns))
