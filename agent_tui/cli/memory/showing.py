"""The memory commands that only read."""

import argparse
import json
import os
import textwrap
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from agent_tui.errors import UsageError
from agent_tui.extensions.memory.wording import provenance
from agent_tui.util.text import one_line, visible
from agent_tui.util.units import counted
from agent_tui_sessions.memory.records import Memory

from .desk import Desk

EXPORT_FORMAT = {"format": "agent-tui-memory", "version": 1}
_FIELDS = ("id", "scope", "text", "origin", "session", "source", "stale")


async def list_all(desk: Desk, arguments: argparse.Namespace) -> None:
    found = await desk.library.newest(-1 if arguments.stale else arguments.limit or -1)
    found = [memory for memory in found if memory.stale or not arguments.stale][: arguments.limit]
    if arguments.json:
        print(json.dumps([_fields(memory) for memory in found]))
    else:
        empty = "Nothing is stale." if arguments.stale else "Nothing is remembered here yet."
        print(described(found) or empty)


async def search(desk: Desk, arguments: argparse.Namespace) -> None:
    found = await desk.library.search(" ".join(arguments.query), arguments.limit or 10, seconds=None)
    if found.caveat:
        desk.warn(found.caveat)
    if arguments.json:
        print(json.dumps([_fields(hit.memory) | {"score": round(hit.score, 3)} for hit in found.hits]))
    else:
        print(described([hit.memory for hit in found.hits]) or "No memory matches.")


async def export(desk: Desk, arguments: argparse.Namespace) -> None:
    found = await desk.library.newest()
    file = arguments.file
    if file and file.suffix.lower() == ".md":
        text = "# Memories\n\n" + "".join(map(_markdown, found))
    else:
        text = json.dumps(EXPORT_FORMAT | {"memories": list(map(_fields, found))}, indent=2) + "\n"
    if file is None or str(file) == "-":
        print(text, end="")
        return
    try:
        with open(
            file, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as stream:
            stream.write(text)
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}. Choose another name.") from error
    print(f"Wrote {memories(len(found))} to {visible(str(file))}.")


async def history(desk: Desk, arguments: argparse.Namespace) -> None:
    changes = desk.library.memories.history(arguments.id)
    if arguments.json:
        print(json.dumps([vars(change) | {"at": _moment(change.at)} for change in changes]))
        return
    for change in changes:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(change.at))
        was = f"; was: {one_line(change.old_text, 4000)}" if change.old_text else ""
        print(f"{when}  {change.memory}  {change.action} by {change.actor}{was}")


def memories(count: int) -> str:
    return counted(count, "memory").replace("memorys", "memories")


def described(found: Sequence[Memory]) -> str:
    blocks = (f"{it.id}  {one_line(provenance(it), 500)}\n{textwrap.indent(it.text, '    ')}" for it in found)
    return visible("\n".join(blocks))


def _markdown(memory: Memory) -> str:
    """An indented block, in which nothing is markup."""
    body = textwrap.indent(f"{memory.text}\n\n({provenance(memory)})", "    ")
    return f"## {memory.id}\n\n{visible(body)}\n\n"


def _fields(memory: Memory) -> dict[str, Any]:
    moments = {name: _moment(getattr(memory, name)) for name in ("created", "updated", "expires")}
    return {name: getattr(memory, name) for name in _FIELDS} | moments


def _moment(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None
