"""A session as a Markdown document."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt

from agent_tui_sessions.events import Event
from agent_tui_sessions.store import SessionInfo

from .transcript import Call, Entry, Message, Transcript


def to_markdown(info: SessionInfo, events: Sequence[Event]) -> str:
    transcript = Transcript.of(info, events)
    facts = "\n".join(f"- {name}: {_escaped(value)}" for name, value in transcript.facts.items())
    blocks = [f"# {_escaped(transcript.title)}", facts]
    speaker = None
    for entry in transcript.entries:
        now = entry.speaker if isinstance(entry, Message) else "Agent" if isinstance(entry, Call) else speaker
        if now != speaker:
            blocks.append(f"## {now}")
        speaker = now
        blocks += _blocks(entry)
    return "\n\n".join(block for block in blocks if block) + "\n"


def _blocks(entry: Entry) -> list[str]:
    if isinstance(entry, Message):
        return [_prose(entry.text.strip())]
    if isinstance(entry, Call):
        heading = f"### {entry.sign} Step {entry.step}: {_escaped(entry.tool)} {_escaped(entry.title)}"
        code = [fenced(entry.command, "sh"), fenced(entry.output), fenced(entry.diff, "diff")]
        return [heading, _escaped(entry.facts), *code]
    return ["\n".join(f"> {_escaped(line)}" for line in entry.text.splitlines())]


def _prose(text: str) -> str:
    """Markdown stays Markdown, unless a viewer would run or fetch part of it, or it swallows what follows."""
    environment: dict[str, object] = {}
    tokens = MarkdownIt().parse(f"{text}\n\n---", environment)
    kinds = {part.type for token in tokens for part in (token, *(token.children or ()))}
    is_active = kinds & {"html_block", "html_inline", "image"} or environment.get("references")
    return fenced(text) if is_active or tokens[-1].type != "hr" else text


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}" if text else ""


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&#|~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
