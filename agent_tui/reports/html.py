"""A session's transcript as a web page."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from markdown_it import MarkdownIt

from agent_tui_sessions.events import Event
from agent_tui_sessions.store import SessionInfo

from .page import html_page
from .transcript import Call, Entry, Message, Transcript

OPEN_DIFF_LINES = 60
_LINE_KINDS = {("+++ ", "--- ", "diff "): "file", ("@@",): "hunk", ("+",): "added", ("-",): "removed"}


def to_html(info: SessionInfo, events: Sequence[Event]) -> str:
    transcript = Transcript.of(info, events)
    markdown = MarkdownIt("js-default").disable("image")
    facts = (
        f"<div><dt>{name}</dt><dd>{escape(value)}</dd></div>" for name, value in transcript.facts.items()
    )
    return html_page(
        title=transcript.title,
        label="agent-tui session",
        header_html=f"<dl>{''.join(facts)}</dl>",
        main_html="\n".join(_entry(entry, markdown) for entry in transcript.entries),
        stylesheet=files(__package__) / "session.css",
    )


def _entry(entry: Entry, markdown: MarkdownIt) -> str:
    if isinstance(entry, Call):
        return _call(entry)
    if not isinstance(entry, Message):
        return f'<p class="notice">{escape(entry.text)}</p>'
    if entry.speaker == "You":
        return f'<section class="user"><p class="label">You</p><p>{escape(entry.text)}</p></section>'
    body = markdown.render(entry.text)
    if entry.reasoning:
        thoughts = f"<summary>Reasoning</summary><p>{escape(entry.reasoning)}</p>"
        body = f'<details class="reasoning">{thoughts}</details>{body}'
    return f'<section class="agent">{body}</section>'


def _call(call: Call) -> str:
    is_open = call.state != "ok" or 0 < call.diff.count("\n") <= OPEN_DIFF_LINES
    blocks = [f"<pre>{escape(text)}</pre>" for text in (call.command, call.output) if text]
    if call.diff:
        blocks.append(f'<pre class="diff">{"".join(map(_diff_line, call.diff.splitlines()))}</pre>')
    return (
        f'<details class="step {call.state}" id="step-{call.step}"{" open" if is_open else ""}><summary>'
        f'<span class="sign">{call.sign}</span><span class="number">{call.step}</span>'
        f"<b>{escape(call.tool)}</b><code>{escape(call.title)}</code>"
        f'<span class="facts">{escape(call.facts)}</span></summary>{"".join(blocks)}</details>'
    )


def _diff_line(line: str) -> str:
    kind = next((kind for starts, kind in _LINE_KINDS.items() if line.startswith(starts)), "same")
    return f'<span class="{kind}">{escape(line)}\n</span>'
