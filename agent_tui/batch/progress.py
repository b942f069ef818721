"""What a headless run says while it works."""

import json
import sys
from collections.abc import AsyncIterator

from agent_tui.core.feed import Item
from agent_tui.core.signals import Notice, Progress
from agent_tui.extensions.checking.wording import verdict
from agent_tui.formats import format_seconds
from agent_tui.text import one_line, plain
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
    print(plain(text), file=sys.stderr, flush=True)


async def report(items: AsyncIterator[Item], as_jsonl: bool, attempt: int | None = None) -> None:
    async for item in items:
        if as_jsonl and isinstance(item, BaseEvent):
            label = {"attempt": attempt} if attempt else {}
            print(json.dumps(item.model_dump(mode="json") | label), flush=True)
        if line := _progress(item):
            say(f"[{attempt}] {line}" if attempt else line)


def _progress(item: Item) -> str | None:
    match item:
        case ToolFinished():
            return _step_line(item)
        case Delegated(event=ToolFinished() as result):
            return f"{item.step:>3} › {_step_line(result).lstrip()}"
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
        case Notice() | Progress() | Note(topic="sandbox" | "loop"):
            return item.text
    return None


def _step_line(result: ToolFinished) -> str:
    code = result.details.get("exit_code")
    parts = [f"{result.step:>3} {result.tool} {one_line(result.title, 100)}"]
    parts += [f"exit {code}" if code else result.outcome, format_seconds(result.seconds)]
    return "\n    Undo does not cover ".join([" · ".join(parts), *result.uncovered])
