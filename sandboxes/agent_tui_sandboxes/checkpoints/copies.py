"""Fills a scratch copy with what no checkpoint holds, taken from the real workspace as it is now."""

import os
import re
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..git.layout import Layout
from .exclusions import CACHES

MAX_COPY_BYTES = 2 << 30  # for one ignored file or folder
_MAX_TEXT_BYTES = 1 << 20
# Shared with the real repository, they would let a command reach it or its remotes.
_TIES = re.compile(rb"^\s*worktree\s*=.*\n|^\[remote .*\n(?:(?!\[).*\n)*", re.MULTILINE)


class TooLarge(Exception):
    pass


class Relocation:
    """Turns the real folders' paths into the copies', so that absolute paths lead into the copy too."""

    def __init__(self, places: Mapping[Path, Path]) -> None:
        self.places = places
        self._targets = {bytes(real): bytes(copy) for real, copy in places.items()}
        longest_first = sorted(map(re.escape, self._targets), key=len, reverse=True)
        self._pattern = re.compile(rb"(?:%s)(?![\w-]|\.\w)" % b"|".join(longest_first))

    def content(self, data: bytes) -> bytes:
        if b"\0" in data or not any(real in data for real in self._targets):
            return data
        return self._pattern.sub(lambda match: self._targets[match[0]], data)

    def text(self, text: str) -> str:
        return self.content(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def command(self, text: str) -> str:
        """Also knows the ways in which a shell can spell a path: from the home folder, or with escapes."""
        home = Path.home()
        for real in self.places:
            for start in ("~", "$HOME", "${HOME}") if real.is_relative_to(home) else ():
                for spell in (str, _escaped):
                    text = text.replace(f"{start}/{spell(real.relative_to(home))}", spell(real))
        escaped = Relocation(
            {Path(_escaped(real)): Path(_escaped(copy)) for real, copy in self.places.items()}
        )
        return self.text(escaped.text(text))


def _escaped(path: object) -> str:
    return str(path).replace(" ", "\\ ")


def copy_ignored(source: Path, target: Path, relocation: Relocation, room: int = MAX_COPY_BYTES) -> int:
    """Returns the room that is left. A virtual environment's scripts and editable installs are relocated."""
    found = source.lstat()
    if found.st_size > room:
        raise TooLarge
    if stat.S_ISLNK(found.st_mode):
        target.symlink_to(relocation.text(os.readlink(source)))
    elif stat.S_ISDIR(found.st_mode):
        target.mkdir()
        for child in source.iterdir():
            with suppress(FileNotFoundError, PermissionError):
                if child.name not in CACHES:
                    room = copy_ignored(child, target / child.name, relocation, room)
    elif stat.S_ISREG(found.st_mode):
        if found.st_size > _MAX_TEXT_BYTES:
            shutil.copyfile(source, target, follow_symlinks=False)
        else:
            target.write_bytes(relocation.content(source.read_bytes()))
        shutil.copystat(source, target, follow_symlinks=False)
    return room - found.st_size


def copy_repository(layout: Layout, target: Path) -> None:
    """A `.git` that stands alone, also for a linked worktree or a submodule. It has no hooks or remotes."""
    target.mkdir()
    for name in ("objects", "refs", "reftable", "info"):
        if (source := layout.common_dir / name).is_dir() and not source.is_symlink():
            # Objects never change, so they are shared as `git clone` shares them.
            copy = _link_or_copy if name == "objects" else _copy_regular
            shutil.copytree(source, target / name, symlinks=True, copy_function=copy)
    own = [layout.git_dir / "HEAD", layout.git_dir / "index", *layout.git_dir.glob("sharedindex.*")]
    for source in (*own, *(layout.common_dir / name for name in ("config", "packed-refs", "shallow"))):
        _copy_regular(str(source), str(target / source.name))
    with suppress(FileNotFoundError):
        (target / "config").write_bytes(_TIES.sub(b"", (target / "config").read_bytes() + b"\n"))


def _copy_regular(source: str, target: str) -> None:
    if os.path.isfile(source) and not os.path.islink(source):
        shutil.copyfile(source, target)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        _copy_regular(source, target)
