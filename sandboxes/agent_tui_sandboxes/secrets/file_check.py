"""Judges one file of the workspace: whether it is a secret, and which values it holds. Blocking."""

from dataclasses import dataclass
from pathlib import Path

from .file_names import (
    MAX_JUDGED_BYTES,
    holds_secret,
    is_code,
    is_secret_content,
    is_secret_path,
    is_worth_reading,
    may_be_key,
    read_small,
)
from .redaction import last_key_lines
from .tracked import TrackedFiles
from .values import as_text, evident_secrets, possible_secrets

MAX_SECRET_BYTES = 2 << 20  # a larger secret file is hidden, but not read
_TEMPLATES = (".example", ".sample", ".template", ".dist")


@dataclass(frozen=True)
class FileVerdict:
    is_secret: bool = False
    values: frozenset[str] = frozenset()


ORDINARY = FileVerdict()


def examine_file(path: Path, name: str, tracked: TrackedFiles, known_to_agent: set[int]) -> FileVerdict:
    """`name` is the path as rules see it. `known_to_agent` has the hash of each content that it wrote."""
    has_name = is_secret_path(name) and holds_secret(path)
    if not has_name and (not is_worth_reading(name) or tracked.is_unchanged(str(path)) or path.is_symlink()):
        is_key = may_be_key(name) and tracked.is_unchanged(str(path))
        return _tracked_key(read_small(path)) if is_key else ORDINARY
    content = read_small(path, MAX_SECRET_BYTES if has_name else MAX_JUDGED_BYTES)
    if not content:  # empty, large or unreadable
        return FileVerdict(has_name and not tracked.is_unchanged(str(path)))
    if hash(content) in known_to_agent:
        return ORDINARY
    text = as_text(content)
    is_secret = has_name or is_secret_content(name, content)
    values = possible_secrets(text) if is_secret else evident_secrets(text, is_code(name))
    if not (is_secret or values):
        return ORDINARY
    return _without_public_values(FileVerdict(is_secret, frozenset(values)), path, content, has_name, tracked)


def _tracked_key(content: bytes) -> FileVerdict:
    """It is not hidden, and its other lines are redacted for their shape."""
    return FileVerdict(values=frozenset(last_key_lines(as_text(content))))


def _without_public_values(
    verdict: FileVerdict, path: Path, content: bytes, has_name: bool, tracked: TrackedFiles
) -> FileVerdict:
    """To be in the index is not enough: a command can make a repository that lists a hidden file."""
    stored = tracked.stored_version(path.resolve(), content)
    templates = [read_small(path.with_name(path.name + ending)) for ending in _TEMPLATES]
    if content in (stored, *templates):
        return _tracked_key(content)
    public = as_text(b"\n".join([stored or b"", *templates]))
    values = (
        frozenset(value for value in verdict.values if value not in public) | _tracked_key(content).values
    )
    if stored and set(filter(None, stored.splitlines())) & set(content.splitlines()):
        return FileVerdict(
            has_name and any(value not in public for value in values), values
        )  # an edit of a tracked file
    return FileVerdict(verdict.is_secret, values)
