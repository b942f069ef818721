"""What a headless run says while it works."""

import json
import os
import sys
from collections.abc import AsyncIterator
from typing import TextIO

from agent_tui.core.event_bus import Item
from agent_tui.core.signals import Notice, Progress
from agent_tui.extensions.checks.messages import verdict
from agent_tui.util.text import one_line, plain
from agent_tui.util.units import format_seconds, uncovered_line
from agent_tui_sessions.events import (
    BaseEvent,
    Checked,
    Compacted,
    Decided,
    Delegated,
    ModelFailed,
    Note,
    Routed,
    ToolFinished,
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
        if line := _progress(item):
            say(f"[{attempt}] {line}" if attempt else line)


def _progress(item: Item) -> str | None:
    match item:
        case ToolFinished():
            return _step_line(item)
        case Delegated(event=ToolFinished() as result):
            return f"{item.step:>3} › {_step_line(result).lstrip()}"
        case Delegated(event=ModelFailed() as failure):
            return _progress(failure)
        case ModelFailed(retry_in=float(seconds)):
            return f"{one_line(item.message)} Trying {item.retry_model} in {format_seconds(seconds)}."
        case Decided(allowed=False, by="policy"):
            return f"Refused {one_line(item.subject)} ({item.rule})"
        case Checked():
            return verdict(item)
        case Compacted():
            return f"Compacted the context from {item.tokens_before:,} to {item.tokens_after:,} tokens."
        case Routed():
            return f"Routed as {item.category} to {item.model}."
        case Notice() | Progress() | Note(topic="sandbox" | "loop" | "injection"):
            return item.text
    return None


def _step_line(result: ToolFinished) -> str:
    code = result.details.get("exit_code")
    parts = [f"{result.step:>3} {result.tool} {one_line(result.title, 100)}"]
    parts += [f"exit {code}" if code else result.outcome, format_seconds(result.seconds)]
    return "\n    ".join([" · ".join(parts), *map(uncovered_line, result.uncovered)])
