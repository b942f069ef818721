"""Checks that an imported log is well formed. Raises ValueError with the cause."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent_tui.core.nested_logs import sub_logs
from agent_tui_sessions import events as kinds
from agent_tui_sessions.events import Event, parse_event
from agent_tui_sessions.state import State

MAX_LOG_BYTES = 512 * 2**20
MAX_REWINDS = 1000  # each one rebuilds the state
MAX_NUMBER = 10**10  # of seconds, tokens, steps or dollars
_FREE_FORM = {"details", "opaque", "more", "exit_code"}


def read_log(path: Path) -> list[Event]:
    if path.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"its log is larger than {MAX_LOG_BYTES // 2**20} MB")
    events = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                events.append(parse_event(line))
            except ValueError:
                raise ValueError(f"event {number} is damaged, or from a newer agent-tui") from None
    return events


def check_log(events: Sequence[Event], blob: Callable[[str], bytes]) -> None:
    if not events:
        raise ValueError("its log is empty")
    if sum(isinstance(event, kinds.Rewound) for event in events) > MAX_REWINDS:
        raise ValueError(f"its log has more than {MAX_REWINDS} rewinds")
    state = State()
    for number, event in enumerate(events, 1):
        try:
            _check_values(event, state)
            _check_pairing(event, state)
            _check_blobs(event, blob)
            state.apply(event)
        except (ValueError, TypeError, RecursionError) as error:
            cause = error if type(error) is ValueError else "is malformed"
            raise ValueError(f"event {number} {cause}") from None
    for step, log in sub_logs(events).items():
        try:
            check_log(log, blob)
        except ValueError as error:
            raise ValueError(f"in the sub-agent of step {step}, {error}") from None


def blobs_named(outer: Event) -> list[str]:
    event = kinds.unwrapped(outer)
    if isinstance(event, kinds.Briefed):
        return [event.prompt, event.tools]
    if isinstance(event, kinds.UserMessage | kinds.ToolFinished):
        return [it.blob for it in event.attachments]
    return []


def _check_values(event: Event, state: State) -> None:
    if event.seq != state.seq + 1:
        raise ValueError("is out of sequence")
    if not all(0 <= number < MAX_NUMBER for number in _numbers(event.model_dump())):
        raise ValueError("has an impossible number")
    if any(getattr(event, field, 0) >= event.seq for field in ("to_seq", "upto_seq")):
        raise ValueError("refers to a later event")
    if isinstance(event, kinds.ToolFinished):
        texts = (event.details.get(key, "") for key in ("cwd", "declare"))
        if not all(isinstance(text, str) and "\0" not in text for text in texts):
            raise ValueError("has malformed details")


def _numbers(value: object) -> Iterator[float]:
    if isinstance(value, int | float):
        yield value
    elif isinstance(value, dict):
        yield from _numbers([item for key, item in value.items() if key not in _FREE_FORM])
    elif isinstance(value, list):
        for item in value:
            yield from _numbers(item)


def _check_pairing(event: Event, state: State) -> None:
    if isinstance(event, kinds.ModelResponse):
        if state.open_steps:
            raise ValueError("follows a call that has no result")
        steps = [state.last_step, *(call.step for call in event.calls)]
        if steps != sorted(set(steps)):
            raise ValueError("reuses a step's number")
    elif isinstance(event, kinds.ToolStarted | kinds.ToolFinished) and event.step not in state.open_steps:
        raise ValueError("belongs to no open call")


def _check_blobs(event: Event, blob: Callable[[str], bytes]) -> None:
    contents = [blob(digest) for digest in blobs_named(event)]
    if isinstance(event, kinds.Briefed):
        contents[0].decode()
        tools = json.loads(contents[1])
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise ValueError("has malformed tool schemas")
