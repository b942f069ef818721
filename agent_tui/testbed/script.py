"""Reads a script file: the model's replies, and what is expected of the run."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator
from pydantic_core import ErrorDetails

from agent_tui.errors import UsageError
from agent_tui.util.text import decode, one_line
from agent_tui_sandboxes.util.toml import parse_toml
from agent_tui_sessions.records import Outcome, Status

from .answers import Answer, call, fail, together
from .harness import PROMPT
from .runner import inside
from .trial import Call, Trial

VERSION = 1
MAX_BYTES = 1_000_000


def _checked_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from error
    return text


Pattern = Annotated[str, AfterValidator(_checked_pattern)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ScriptedCall(_Table):
    """A tool call in a script, with its expected outcome and output."""

    tool: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    outcome: Outcome | None = None
    output: Pattern | None = None

    @model_validator(mode="after")
    def _names_its_tool(self) -> Self:
        if not self.tool and (self.arguments or self.outcome or self.output or type(self) is ScriptedCall):
            raise ValueError("a call needs a `tool`")
        return self

    def unmet_by(self, made: Call) -> Iterator[str]:
        if self.outcome and made.outcome != self.outcome:
            yield f"ended as {made.outcome or 'waiting'}, not as {self.outcome}: {one_line(made.output)}"
        elif self.output and not re.search(self.output, made.output):
            yield f"gave no match of {self.output!r}: {one_line(made.output)}"


class ScriptedReply(ScriptedCall):
    """One `[[replies]]` table."""

    say: str = ""
    calls: list[ScriptedCall] = Field(default_factory=list)
    seconds: Annotated[float, Field(ge=0, le=600)] = 0
    cut: bool = False
    refuse: Annotated[int, Field(ge=400, le=599)] | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if not (self.say or self.all_calls or self.refuse):
            raise ValueError("a reply needs `say`, `tool`, `calls` or `refuse`")
        if self.refuse and (self.all_calls or self.cut):
            raise ValueError("`refuse` goes only with `say` and `seconds`")
        return self

    @property
    def all_calls(self) -> list[ScriptedCall]:
        return [self, *self.calls] if self.tool else self.calls

    @property
    def answer(self) -> Answer:
        if self.refuse:
            return replace(fail(self.refuse, self.say or "Refused."), seconds=self.seconds)
        calls = together(*(call(made.tool or "", **made.arguments) for made in self.all_calls))
        return replace(calls, text=self.say, seconds=self.seconds, broken="dropped" if self.cut else None)


class Expected(_Table):
    """The `[expect]` table: how the run and its files should end up."""

    status: Status = "done"
    files: dict[str, Pattern] = Field(default_factory=dict)
    absent: list[str] = Field(default_factory=list)


class Script(_Table):
    """The whole file."""

    version: Literal[1]
    prompt: str = PROMPT
    files: dict[str, str] = Field(default_factory=dict)
    replies: list[ScriptedReply] = Field(min_length=1)
    expect: Expected = Field(default_factory=Expected)

    @property
    def answers(self) -> list[Answer]:
        return [reply.answer for reply in self.replies]

    def unmet_by(self, trial: Trial) -> Iterator[str]:
        """The expectations that the trial fails.

        From the first call lost to a fault on, only denials are checked.
        """
        wanted = [made for reply in self.replies if not reply.cut for made in reply.all_calls]
        is_intact = True
        for number, (scripted, made) in enumerate(zip(wanted, trial.calls, strict=False), 1):
            is_intact = is_intact and not made.disturbed
            if is_intact or (scripted.outcome == "denied" and made.outcome == "ok"):
                yield from (f"Call {number} ({made.tool}) {why}" for why in scripted.unmet_by(made))
        if not is_intact:
            return
        if trial.status != self.expect.status:
            yield f"The run ended as {trial.status}, not as {self.expect.status}. {trial.error or ''}".strip()
        for number, scripted in list(enumerate(wanted, 1))[len(trial.calls) :]:
            if scripted.outcome or scripted.output:
                yield f"Call {number} ({scripted.tool}) was never made. A reply without a call ends the run."
        yield from self._unmet_by_files(trial.folder)

    def _unmet_by_files(self, folder: Path) -> Iterator[str]:
        for name, pattern in self.expect.files.items():
            path = inside(folder, name)
            if not path.is_file():
                yield f"{name} does not exist."
            elif not re.search(pattern, text := decode(path.read_bytes())):
                yield f"{name} has no match of {pattern!r}: {one_line(text)}"
        yield from (f"{name} exists." for name in self.expect.absent if inside(folder, name).exists())


def load_script(path: Path) -> Script:
    values = _read(path)
    version = values.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UsageError(f"{path} has version {version}, and this agent-tui reads {VERSION}. Upgrade it.")
    try:
        return Script.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n".join(f"{path}: {_explain(item)}" for item in error.errors()[:10])) from error


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Name a script file.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 10**6} MB. Put large files in the project.")
    try:
        return parse_toml(decode(data))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. The manual's evals.md has a script.") from error


def _explain(error: ErrorDetails) -> str:
    place = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
    if error["type"] == "missing":
        example = "version = 1" if place == "version" else '[[replies]] and say = "Done."'
        return f"`{place}` is missing. Add {example}"
    if error["type"] == "extra_forbidden":
        return f"`{place}` is not a key of a script. Check its spelling, and which [table] it is under."
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"`{place}`: {reason}."
