"""Takes the content of secret files out of a log that is about to leave the machine.

Such content gets into a log when a rule opens a secret file, or when the agent writes one.
Secrets are hidden from the model elsewhere, in `agent_tui_sandboxes.secrets`.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agent_tui.models.dialects.translation import named_paths
from agent_tui_sandboxes.secrets.detection import is_secret_path
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sessions.events import (
    ApprovalRequested,
    Decided,
    Event,
    ModelResponse,
    ToolFinished,
    UserMessage,
)
from agent_tui_sessions.records import ToolCall

from .nested_logs import map_sub_logs

LEFT_OUT = "[The content of a secret file was left out of this copy of the session.]"
_DIFF_HEADER = re.compile(
    r"^(?:diff --git .*\n(?:(?!--- |diff ).*\n){0,5})?--- (.+)\n\+\+\+ (.+)$", re.MULTILINE
)


@dataclass
class Withheld:
    """A log with the content of secret files removed, and which files those were."""

    events: list[Event] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    steps: set[int] = field(default_factory=set)  # the file tools' calls on those paths

    def from_event(self, event: Event) -> Event:
        """Returns the event without secret files' content. Give it one agent's events, in order."""
        return event.model_copy(update=_changes(event, self))


def withhold_secret_files(events: Sequence[Event]) -> Withheld:
    withheld = Withheld()

    def from_sub_log(log: list[Event]) -> list[Event]:
        inner = withhold_secret_files(log)
        withheld.paths |= inner.paths
        return inner.events

    for event in map_sub_logs(events, from_sub_log):
        withheld.events.append(withheld.from_event(event))
    return withheld


def redacted(event: Event, redactor: Redactor, blob: Callable[[str], bytes]) -> Event:
    """Redacts every string, and drops attached text files with a secret: a blob cannot be edited."""

    def is_clean(attachment: dict[str, str]) -> bool:
        if not attachment["media_type"].startswith("text/"):
            return True
        text = blob(attachment["blob"]).decode(errors="replace")
        return redactor.redact(text) == text

    def clean(value: object, key: str = "") -> object:
        if key == "opaque":  # signed by the provider, so it goes whole or not at all
            return value if redactor.redact_known(text := json.dumps(value)) == text else {}
        if isinstance(value, dict):
            return {name: clean(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(clean, filter(is_clean, value) if key == "attachments" else value))
        return redactor.redact(value) if isinstance(value, str) else value

    return event.model_validate(clean(event.model_dump()))


def _changes(event: Event, withheld: Withheld) -> dict[str, object]:
    match event:
        case UserMessage():
            secret = {it.name for it in event.attachments if is_secret_path(it.name)}
            withheld.paths |= secret
            return {"attachments": [it for it in event.attachments if it.name not in secret]}
        case ModelResponse():
            return {"calls": [_call(call, withheld) for call in event.calls]}
        case ApprovalRequested() if _secret_path(event.arguments) or event.step in withheld.steps:
            return {"arguments": "{}", "diff": ""}
        case Decided() if event.step in withheld.steps:
            return {"answer": None}
        case ToolFinished() if event.step in withheld.steps:
            return {"text": LEFT_OUT, "diff": "", "seen": {}, "attachments": []}
        case ToolFinished() | ApprovalRequested():
            return {"diff": _diff(event.diff, withheld)}
    return {}


def _secret_path(arguments: str) -> str | None:
    return next(filter(is_secret_path, named_paths(arguments)), None)


def _call(call: ToolCall, withheld: Withheld) -> ToolCall:
    path = _secret_path(call.arguments)
    if path is None:
        return call
    withheld.paths.update(filter(is_secret_path, named_paths(call.arguments)))
    withheld.steps.add(call.step)
    return call.model_copy(update={"arguments": json.dumps({"path": path}), "written": None})


def _diff(diff: str, withheld: Withheld) -> str:
    headers = list(_DIFF_HEADER.finditer(diff))
    starts = [header.start() for header in headers] + [len(diff)]
    kept = diff[: starts[0]]
    for header, end in zip(headers, starts[1:], strict=True):
        names = (re.sub("^[ab]/", "", name.strip('"\t')) for name in header.groups())
        secret = set(filter(is_secret_path, names))
        withheld.paths |= secret
        kept += f"{header[0]}\n{LEFT_OUT}\n" if secret else diff[header.start() : end]
    return kept
