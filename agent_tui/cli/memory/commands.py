"""The memory commands that write."""

import argparse
import asyncio
import math
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.extensions.memory import ingest as ingesting
from agent_tui.extensions.memory.pages import Unreachable, page_hash
from agent_tui.extensions.memory.sources import file_hash
from agent_tui.extensions.memory.wording import outcome
from agent_tui.util.text import decode
from agent_tui.util.units import counted
from agent_tui_sessions.memory.records import MAX_CHARACTERS, Draft, Memory, Scope, expiry, is_url

from .desk import Desk
from .showing import described, memories

PARALLEL_FETCHES = 4


async def add(desk: Desk, arguments: argparse.Namespace) -> None:
    text = _text(arguments.text)
    source, source_hash = await _source(desk, arguments.source)
    draft = Draft(text, source=source, source_hash=source_hash, expires=_expiry(arguments.expires))
    print(outcome(await desk.library.save(draft, _scope(arguments))), flush=True)
    await desk.library.index()


async def edit(desk: Desk, arguments: argparse.Namespace) -> None:
    memory = desk.library.memories.get(arguments.id)
    text = _text(arguments.text) if arguments.text else memory.text
    if not arguments.text and arguments.expires is None:
        text = _from_editor(text)
    expires = memory.expires if arguments.expires is None else _expiry(arguments.expires)
    print(outcome(await desk.library.reword(memory, text, expires)))


async def forget(desk: Desk, arguments: argparse.Namespace) -> None:
    if sum(map(bool, (arguments.ids, arguments.source, arguments.stale, arguments.all))) != 1:
        raise UsageError("Say what to forget, in one way: by ids, --source, --stale or --all.")
    ids = list(dict.fromkeys(arguments.ids))
    shelf = desk.library.memories.shelf(_scope(arguments))
    if arguments.all:
        # The audit trail also knows those that have expired.
        ids = list({change.memory: None for change in shelf.history()})
    elif not ids:
        found = (it for it in await desk.library.newest() if it.scope == shelf.scope)
        ids = [
            it.id for it in found if (it.stale if arguments.stale else _rests_on(desk, it, arguments.source))
        ]
    print(f"Forgot {memories(desk.library.memories.forget(ids))}.")


async def ingest(desk: Desk, arguments: argparse.Namespace) -> int:
    documents = ingesting.find_documents(arguments.paths)
    report = ingesting.ingest(
        desk.library, documents, _scope(arguments), desk.policy.denies_read, desk.progress
    )
    for path, caveat in report.guessed:
        desk.warn(f"{desk.library.source_name(path, 'project')} is {caveat}.")
    for path, why in report.skipped:
        desk.warn(f"Skipped {desk.library.source_name(path, 'project')}: {why}.")
    print(
        f"Read {counted(report.documents, 'document')} ({report.unchanged:,} unchanged): "
        f"{counted(report.added, 'passage')} added, {report.removed:,} removed.",
        flush=True,
    )
    await desk.library.index()
    return 0 if report.documents else 1


async def revalidate(desk: Desk, _: argparse.Namespace) -> int:
    library = desk.library
    urls = sorted({memory.source for memory in await library.newest() if is_url(memory.source)})
    slots = asyncio.Semaphore(PARALLEL_FETCHES)

    async def check(number: int, url: str) -> bool:
        async with slots:
            desk.progress(f"Fetching pages: {number:,} of {len(urls):,}")
            try:
                digest = await page_hash(url, desk.policy)
            except Unreachable as why:
                desk.warn(f"{url} was not checked: {why}.")
                return False
        for shelf in library.memories.shelves:
            shelf.mark(url, digest)
        return True

    reached = await asyncio.gather(*(check(number, url) for number, url in enumerate(urls, 1)))
    desk.progress("")
    sourced = [memory for memory in await library.newest() if memory.source]
    stale = [memory for memory in sourced if memory.stale]
    print(f"{described(stale)}\nStale: {len(stale):,} of {memories(len(sourced))} with a source.".lstrip())
    return 0 if all(reached) else 1


def _scope(arguments: argparse.Namespace) -> Scope:
    return "user" if arguments.user else "project"


def _expiry(days: float | None) -> float | None:
    return None if days == math.inf else expiry(days)


def _text(words: list[str]) -> str:
    if words != ["-"]:
        return " ".join(words)
    # Enough to tell that it is too long, in any encoding.
    return decode(sys.stdin.buffer.read(MAX_CHARACTERS * 8))


async def _source(desk: Desk, given: str) -> tuple[str, str]:
    if not given:
        return "", ""
    if not is_url(given):
        path = Path(given).resolve()
        if digest := file_hash(path):
            return str(path), digest
        raise UsageError(f"{given} is neither a file that can be read nor a URL.")
    try:
        digest = await page_hash(given, desk.policy)
    except Unreachable as why:
        desk.warn(f"{given} was not fetched: {why}. `agent-tui memory revalidate` tries again.")
        return given, ""
    if digest is None:
        raise UsageError(f"The server says that there is no page {given}.")
    return given, digest


def _rests_on(desk: Desk, memory: Memory, source: str) -> bool:
    if not memory.source or is_url(memory.source):
        return memory.source == source
    return (desk.library.root / memory.source).is_relative_to(Path(source).resolve())


def _from_editor(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor:
        raise UsageError("Give the new text after the id, or set EDITOR.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.md")
        path.write_text(text + "\n", encoding="utf-8")
        if subprocess.run(f"{editor} {shlex.quote(str(path))}", shell=True).returncode:
            raise UsageError("The editor failed, so the memory stays as it was.")
        return decode(path.read_bytes())
