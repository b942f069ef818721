"""The secrets that git holds outside any branch: in stashes, and in newly staged files. Blocking."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress

from ..git.host_git import GitError, HostGit, open_git
from ..git.layout import Layout
from ..workspace import Workspace
from .changes import Identity, identity_of
from .file_names import MAX_JUDGED_BYTES, is_code, is_secret_content, is_secret_path, is_worth_reading
from .values import as_text, evident_secrets, possible_secrets

MAX_FILES = 1000


def stash_stamp(layout: Layout) -> Identity | None:
    """Changes with the list of stashes."""
    places = (layout.common_dir / "logs/refs/stash", layout.common_dir / "reftable/tables.list")
    return next(filter(None, map(identity_of, places)), None)


def stashed_secrets(workspace: Workspace, layout: Layout) -> set[str]:
    values: set[str] = set()
    with suppress(GitError, OSError), open_git(workspace, layout, seconds=10) as git:
        files = sorted(set(_stashed_files(git)), key=lambda file: not is_secret_path(file[0]))
        for name, content in _contents(git, files[:MAX_FILES]):
            if is_secret_path(name) or is_secret_content(name, content):
                values |= possible_secrets(as_text(content))
            else:
                values |= evident_secrets(as_text(content), is_code(name))
    return values


def staged_secrets(workspace: Workspace, layout: Layout) -> set[str]:
    """`git add -A` takes in a `.env` that nothing ignores yet."""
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
    """Each name with its blob: the untracked files, and the changed ones that have a secret's name."""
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
