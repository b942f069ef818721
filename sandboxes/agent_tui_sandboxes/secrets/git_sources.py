"""Finds the credentials in git's config and in stashed files. Blocking."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ..git.host_git import GitError, HostGit, open_git
from ..git.layout import GitLayout
from ..workspace import Workspace
from .changed_files import Identity, identity_of
from .detection import (
    MAX_JUDGED_BYTES,
    is_code,
    is_secret_content,
    is_secret_path,
    is_worth_reading,
    read_small,
)
from .values import as_text, evident_secrets, possible_secrets

_SETTING = re.compile(
    r"(?im)(?:^|(?<=\]))[ \t]*(?:extraheader|cookie|[\w-]*(?:token|secret|pass|password|key))"
    r"(?<!signingkey)[ \t]*=[ \t]*(.+)$"
)
# A password, or a name so long that it is a token.
_USER_INFO = re.compile(r"(?i)(https?://)(?:[^\s/:@]*:([^\s/@]+)|([^\s/:@]{20,})(?::(?:x-oauth-basic)?)?)@")
_HELPER = re.compile(r"(?im)^[ \t]*helper[ \t]*=.*password=([^\s;\"'\\$]+).*$")
_INCLUDE = re.compile(r'(?im)(?:^|(?<=\]))[ \t]*path[ \t]*=[ \t]*"?([^"\r\n\0]*[^"\s\0])')
MAX_FILES = 1000


def config_files(git_dir: Path) -> Iterator[Path]:
    """All config files of a repository, its worktrees and submodules, and their includes.

    Some may not exist.
    """
    for path in _own_files(git_dir):
        yield path
        for name in _INCLUDE.findall(read_config(path)):
            yield Path(os.path.normpath(path.parent / os.path.expanduser(name)))


def _own_files(git_dir: Path) -> Iterator[Path]:
    yield from (git_dir / "config", git_dir / "config.worktree")
    if os.path.exists(f"{git_dir}/worktrees"):  # quicker than a glob that finds nothing
        yield from git_dir.glob("worktrees/*/config.worktree")
    for folder, inner, files in os.walk(f"{git_dir}/modules"):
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


def stash_stamp(layout: GitLayout) -> Identity | None:
    """A value that changes when the list of stashes does."""
    places = (layout.common_dir / "logs/refs/stash", layout.common_dir / "reftable/tables.list")
    return next(filter(None, map(identity_of, places)), None)


def stashed_secrets(workspace: Workspace, layout: GitLayout) -> set[str]:
    values: set[str] = set()
    with suppress(GitError, OSError), open_git(workspace, layout, seconds=10) as git:
        files = sorted(set(_stashed_files(git)), key=lambda file: not is_secret_path(file[0]))
        for name, content in _contents(git, files[:MAX_FILES]):
            if is_secret_path(name) or is_secret_content(name, content):
                values |= possible_secrets(as_text(content))
            else:
                values |= evident_secrets(as_text(content), is_code(name))
    return values


def staged_secrets(workspace: Workspace, layout: GitLayout) -> set[str]:
    """The values in newly staged secret files, as when `git add -A` takes in an unignored `.env`."""
    values: set[str] = set()
    with suppress(GitError, OSError), open_git(workspace, layout, seconds=10) as git:
        fields = git.items(
            "diff", "--cached", "--raw", "-z", "--no-abbrev", "--no-renames", "--diff-filter=A"
        )
        added = zip(fields[1::2], fields[::2], strict=True)
        files = [(name, facts.split()[3]) for name, facts in added if is_secret_path(name)]
        for _, content in _contents(git, files[:MAX_FILES]) if files else ():
            values |= possible_secrets(as_text(content))
    return values


def _stashed_files(git: HostGit) -> Iterator[tuple[str, str]]:
    """Yields the name and blob id of stashed files to scan: untracked ones, and those named like secrets."""
    for line in git.run("log", "--walk-reflogs", "--format=%H %P", "refs/stash", "--").splitlines():
        stash, base, *rest = line.split()
        fields = git.items("diff-tree", "-r", "-z", "--diff-filter=AM", base, stash)
        changed = zip(fields[1::2], fields[::2], strict=True)
        yield from ((name, facts.split()[3]) for name, facts in changed if is_secret_path(name))
        for entry in git.items("ls-tree", "-r", "-z", "--long", rest[1]) if rest[1:] else ():
            facts, _, name = entry.partition("\t")
            _, kind, blob, size = facts.split()
            is_small = kind == "blob" and int(size) <= MAX_JUDGED_BYTES
            if is_small and (is_secret_path(name) or is_worth_reading(name)):
                yield name, blob


def _contents(git: HostGit, files: list[tuple[str, str]]) -> Iterator[tuple[str, bytes]]:
    output = io.BytesIO(
        os.fsencode(git.run("cat-file", "--batch", feed="".join(f"{blob}\n" for _, blob in files)))
    )
    for name, _ in files:
        size = output.readline().split()[2:]  # none for an object that is missing
        yield name, output.read(int(size[0]) + 1) if size else b""
