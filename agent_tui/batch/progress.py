"""Prints a headless run's progress to standard error, and with `--output jsonl` its events."""

import json
import os
import sys
from collections.abc import AsyncIterator
from typing import TextIO

from agent_tui.core.event_bus import Item
from agent_tui.core.event_text import View, line_for
from agent_tui.util.text import plain
from agent_tui_sessions.events import (
    BaseEvent,
)


def say(text: str) -> None:
    write(sys.stderr, plain(text))


def write(stream: TextIO, line: str) -> None:
    try:
        print(line, file=stream, flush=True)
    except OSError:
        # Otherwise Python would fail again when it flushes at exit, and change the exit code.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


async def report(items: AsyncIterator[Item], as_jsonl: bool, attempt: int | None = None) -> None:
    async for item in items:
        if as_jsonl and isinstance(item, BaseEvent):
            label = {"attempt": attempt} if attempt else {}
            write(sys.stdout, json.dumps(item.model_dump(mode="json") | label))
        if line := line_for(item, View.BATCH):
            say(f"[{attempt}] {line.text}" if attempt else line.text)
