"""What the scripted provider can answer."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Tokens:
    """The usage that an answer reports."""

    input: int
    output: int
    cached: int = 0  # this and the next are part of the input
    cache_write: int = 0
    reasoning: int = 0  # part of the output


@dataclass(kw_only=True)
class Answer:
    """One reply of the scripted provider. `say`, `call`, `sh` and `fail` make the usual kinds."""

    text: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)  # (name, arguments as JSON text)
    reasoning: str = ""
    signature: str = ""
    tokens: Tokens | None = None  # by default, a quarter of the request's bytes in and 20 out
    reports_usage: bool = True
    cost: float | None = None  # stated in the usage, as OpenRouter does
    at_limit: bool = False  # stopped by the output limit
    # Instead of its closing events, the connection is "dropped", is "ended" cleanly, or has "stalled".
    broken: Literal["dropped", "ended", "stalled"] | None = None
    share: float = 1  # of a broken stream's content, how much is sent
    seconds: float = 0  # how long the stream takes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None  # sent as it is


def say(text: str = "Finished.", **details: Any) -> Answer:
    return Answer(text=text, **details)


def call(tool: str, /, **arguments: object) -> Answer:
    return Answer(calls=[(tool, json.dumps(arguments))])


def sh(command: str, **arguments: object) -> Answer:
    return call("shell", command=command, **arguments)


def together(*answers: Answer) -> Answer:
    """Merges answers into one that makes all of their tool calls."""
    return Answer(calls=[made for answer in answers for made in answer.calls])


def fail(status: int, message: str, code: str | None = None, **headers: object) -> Answer:
    body = {"error": {"message": message, "type": code or "error", "code": code}, "message": message}
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Answer(status=status, headers=named, body=json.dumps(body).encode())
