"""Records a trial's replies, replays them in place of a model, and detects when they no longer fit."""

import hashlib
import json
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from agent_tui.core.halt import Halt
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Model, OnDelta, Reply, Request
from agent_tui.util.text import one_line
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sessions.events import Event, ToolFinished
from agent_tui_sessions.records import Status, ToolCall, Usage

from .attempt import AttemptResult
from .errors import EvalError
from .records import Record, Trial, Verdict
from .storage import Document, read_json
from .task import Variant

WORKSPACE_MARK = "<<workspace>>"  # each trial has another folder
_AGAIN = "Record it again with --record."


class Exchange(Record):
    """One recorded reply."""

    conversation: str  # tells sub-agents apart, whose calls come in any order
    text: str
    calls: list[ToolCall]
    finish: Literal["stop", "tool_calls", "length", "content_filter"]
    usage: Usage


class Recording(Record, Document):
    """The file of one trial: the model's replies, and what the agent did with them."""

    file_kind = "recording"

    version: Literal[1] = 1
    task: str
    model: str
    variant: str
    repeat: int
    task_fingerprint: str
    variant_fingerprint: str
    briefing: str  # a digest of the agent's standing instructions and tools
    context_window: int | None
    exchanges: list[Exchange]
    steps: list[str]
    status: Status
    patch: str  # a digest
    verdict: Verdict | None = None


def recording_path(folder: str, trial: Trial) -> Path:
    return Path(folder, trial.task, f"{quote(trial.model, safe='')}@{trial.variant}@{trial.repeat}.json")


def recordings_in(folder: Path, tasks: Sequence[str]) -> list[Recording]:
    # Skip the hidden files that editors and macOS leave.
    paths = (path for task in tasks for path in sorted((folder / task).glob("[!.]*.json")))
    found = [read_json(path, Recording) for path in paths]
    if not found:
        raise UsageError(f"{folder} holds no recording of these tasks. Make them with --record.")
    return found


def variant_fingerprint(variant: Variant) -> str:
    return _digest(json.dumps(variant.model_dump(mode="json", exclude_defaults=True), sort_keys=True))


class Recorder:
    """Wraps a model and records its replies, without the reasoning, which a replay does not need."""

    def __init__(self, model: Model, root: Path) -> None:
        self._model = model
        self._root = root
        self._redact = Redactor.from_environment().redact_known
        self._exchanges: list[Exchange] = []
        self._first: Request | None = None

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        self._first = self._first or request
        reply = await self._model.complete(request, on_delta)
        calls = [ToolCall(id=it.id, name=it.name, arguments=self._kept(it.arguments)) for it in reply.calls]
        exchange = Exchange(
            conversation=_conversation(request, self._root),
            text=self._kept(reply.text),
            calls=calls,
            finish=reply.finish,
            usage=reply.usage,
        )
        self._exchanges.append(exchange)
        return reply

    async def close(self) -> None:
        """Does nothing: the model is shared, and closed by whoever opened it."""

    def recording(
        self, trial: Trial, fingerprints: tuple[str, str], work: AttemptResult, log: Sequence[Event]
    ) -> Recording:
        """The trial's finished recording. `fingerprints` are the task's and the variant's."""
        return Recording(
            **trial.model_dump(include={"task", "model", "variant", "repeat"}),
            task_fingerprint=fingerprints[0],
            variant_fingerprint=fingerprints[1],
            briefing=_prompt_digest(self._first) if self._first else "",
            context_window=self._first.context_window if self._first else None,
            exchanges=self._exchanges,
            steps=_steps(log, self._root),
            status=work.attempt.status,
            patch=_digest(work.patch),
        )

    def _kept(self, text: str) -> str:
        return _with_workspace_mark(self._redact(text), self._root)


class Player:
    """A model that gives recorded replies, at no cost."""

    def __init__(self, path: Path, fingerprints: tuple[str, str], root: Path) -> None:
        if not path.exists():
            raise EvalError(f"There is no recording {path}. Make it with --record.")
        self._recording = recording = read_json(path, Recording)
        if fingerprints != (recording.task_fingerprint, recording.variant_fingerprint):
            what = "variant" if fingerprints[0] == recording.task_fingerprint else "task"
            raise _drift(f"the {what} has changed since it was recorded")
        self._root = root
        self._unplayed = list(recording.exchanges)
        self._has_overrun = False
        self._prompt_digest: str | None = None

    @property
    def flags(self) -> dict[str, object]:
        """Settings for a replay: a dummy endpoint and a window size, so no key or server is needed."""
        return {
            "api_base": "http://replay.invalid",
            "context_window": self._recording.context_window or 10**9,
        }

    @property
    def notes(self) -> list[str]:
        if self._prompt_digest in (None, self._recording.briefing):
            return []
        return ["The agent's instructions or tools have changed since this was recorded."]

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        self._prompt_digest = self._prompt_digest or _prompt_digest(request)
        if not self._unplayed:
            self._has_overrun = self._recording.status != "limit"
            raise Halt("recording_ended", "The recording ends here.")
        conversation = _conversation(request, self._root)
        played = next((it for it in self._unplayed if it.conversation == conversation), self._unplayed[0])
        self._unplayed.remove(played)
        calls = [
            it.model_copy(update={"arguments": self._with_workspace_path(it.arguments)})
            for it in played.calls
        ]
        text = self._with_workspace_path(played.text)
        return Reply(text=text, calls=calls, finish=played.finish, usage=played.usage, cost_usd=0.0)

    async def close(self) -> None:
        """There is nothing to release."""

    def check(self, work: AttemptResult, log: Sequence[Event]) -> None:
        """Raises if the replay's steps or files differ from the recording.

        Output is ignored, as it holds times.
        """
        pairs = zip_longest(self._recording.steps, _steps(log, self._root), fillvalue="not taken")
        for number, (then, now) in enumerate(pairs, 1):
            if then != now:
                raise _drift(f"step {number} was {then}, and now is {now}")
        if self._has_overrun or self._unplayed:
            raise _drift(f"the agent asked for {'fewer' if self._unplayed else 'more'} replies than it did")
        if _digest(work.patch) != self._recording.patch:
            raise _drift("the same steps left other files")

    def _with_workspace_path(self, text: str) -> str:
        return text.replace(WORKSPACE_MARK, str(self._root))


def _drift(what: str) -> EvalError:
    return EvalError(f"The replay has drifted: {what}. {_AGAIN}")


def _steps(log: Sequence[Event], root: Path) -> list[str]:
    results = sorted((event for event in log if isinstance(event, ToolFinished)), key=lambda it: it.step)
    return [_step(result, root) for result in results]


def _step(result: ToolFinished, root: Path) -> str:
    exit_code = result.details.get("exit_code")
    ending = result.outcome if exit_code is None else f"exit {exit_code}"
    return f"`{result.tool} {one_line(_with_workspace_mark(result.title, root), 80)}` ({ending})"


def _conversation(request: Request, root: Path) -> str:
    opening = next((message.text for message in request.messages if message.role == "user"), "")
    return _digest(_with_workspace_mark(opening, root))


def _prompt_digest(request: Request) -> str:
    """Hashes the system prompt and tools.

    From the workspace's path on, the prompt varies, so that is left out.
    """
    standing = request.messages[0].text.partition("\nWorkspace: ")[0]
    return _digest(standing + json.dumps(list(request.tools), default=dict, sort_keys=True))


def _with_workspace_mark(text: str, root: Path) -> str:
    return text.replace(str(root), WORKSPACE_MARK)


def _digest(content: str | bytes) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]
