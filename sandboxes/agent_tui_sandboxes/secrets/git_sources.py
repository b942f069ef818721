"""The credentials in a repository's config files, as CI checkouts and cloned URLs leave them there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from .file_names import read_small

_SETTING = re.compile(
    r"(?im)(?:^|(?<=\]))[ \t]*(?:extraheader|cookie|[\w-]*(?:token|secret|pass|password|key))"
    r"(?<!signingkey)[ \t]*=[ \t]*(.+)$"
)
# A password, or a name so long that it is a token.
_USER_INFO = re.compile(r"(?i)(https?://)(?:[^\s/:@]*:([^\s/@]+)|([^\s/:@]{20,})(?::(?:x-oauth-basic)?)?)@")
_HELPER = re.compile(r"(?im)^[ \t]*helper[ \t]*=.*password=([^\s;\"'\\$]+).*$")
_INCLUDE = re.compile(r'(?im)(?:^|(?<=\]))[ \t]*path[ \t]*=[ \t]*"?([^"\r\n\0]*[^"\s\0])')


def config_files(git_dir: Path) -> Iterator[Path]:
    """Its own, its worktrees' and its submodules', whether or not they exist, and those that they include."""
    for path in _own_files(git_dir):
        yield path
        for name in _INCLUDE.findall(read_config(path)):
            yield Path(os.path.normpath(path.parent / os.path.expanduser(name)))


def _own_files(git_dir: Path) -> Iterator[Path]:
    yield from (git_dir / "config", git_dir / "config.worktree", *git_dir.glob("worktrees/*/config.worktree"))
    for folder, inner, files in os.walk(git_dir / "modules"):
        if "HEAD" in files:
            inner[:] = [name for name in inner if name == "modules"]
            yield from (Path(folder, "config"), Path(folder, "config.worktree"))


def read_config(path: Path) -> str:
    return os.fsdecode(read_small(path, 1 << 20))


def credentials_in(config: str) -> set[str]:
    values = {match[1].strip('" \r').rpartition(" ")[2] for match in _SETTING.finditer(config)}
    values |= {match[1] for match in _HELPER.finditer(config)}
    for match in _USER_INFO.finditer(config):
        parts = match[0].removeprefix(match[1]).removesuffix("@").split(":", 1)
        values |= {part for part in parts if part == match[2] or len(part) >= 20}
    return values | set(map(unquote, values))


def without_credentials(config: str) -> str:
    return _USER_INFO.sub(r"\1", _HELPER.sub("", _SETTING.sub("", config)))
