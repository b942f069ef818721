"""Tells whether the files that memories rest on have changed."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.records import Memory, is_url

MAX_FILE_BYTES = 200 * 2**20


def file_hash(path: Path) -> str | None:
    """None unless it is a regular file of a sensible size."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None


def with_files_checked(memories: Memories, root: Path, found: Sequence[Memory]) -> list[Memory]:
    """Blocks. What has gone stale, or is current again, is also marked so in the store."""
    hash_of = cache(lambda source: file_hash(root / source))
    checked = []
    changed = set()
    for memory in found:
        is_file = memory.source and not is_url(memory.source)
        stale = hash_of(memory.source) != memory.source_hash if is_file else memory.stale
        if stale != memory.stale:
            changed.add((memory.scope, memory.source))
        checked.append(replace(memory, stale=stale))
    for scope, source in changed:
        memories.shelf(scope).mark(source, hash_of(source))
    return checked
