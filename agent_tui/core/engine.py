"""One open session. Commands go in, events come out; every front end is a client of this class."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from agent_tui.config.settings import Settings
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Effort, Image
from agent_tui_sandboxes.git.layout import current_branch
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import Configured, Event, Note, Rewound
from agent_tui_sessions.records import Answer, Mode, Status
from agent_tui_sessions.state import State
from agent_tui_tools.base import ToolError

from . import attachments, user_shell
from .approvals import Approvals
from .event_bus import EventBus, Item
from .extension import Extension
from .halt import Halt
from .inbox import PendingMessage
from .loop import Loop
from .model_selection import ModelSelection
from .signals import Notice
from .startup import Startup
from .tool_environment import ToolEnvironment
from .turns import Turns
from .unfinished_calls import close_started_calls

X = TypeVar("X", bound=Extension)
MAX_MESSAGE_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class StatusLine:
    mode: Mode
    sandbox: str
    sandbox_kind: str
    isolated: bool
    model: str
    effort: str | None
    context: float | None  # the share of the window in use, where the window is known
    cost_usd: float | None
    estimated: bool
    branch: str | None


class Engine:
    def __init__(
        self,
        settings: Settings,
        carried: dict[str, Any],
        loop: Loop,
        selection: ModelSelection,
        tool_env: ToolEnvironment,
        approvals: Approvals,
        bus: EventBus,
    ) -> None:
        """`carried` are the settings, besides model, mode and sandbox, that a resumed session keeps."""
        self.settings = settings
        self.journal = loop.journal
        self.workspace = tool_env.workspace
        self.checkpoints = tool_env.checkpoints
        self.policy = approvals.policy
        self.tool_env = tool_env
        self._carried = carried
        self._loop = loop
        self._selection = selection
        self._approvals = approvals
        self._bus = bus
        self._closed = False
        self.journal.listeners += [bus.publish, self._follow_rewind]
        close_started_calls(self.journal, tool_env)
        self._preparation = Startup(settings, self.journal, tool_env, approvals, bus)
        self._turns = Turns(loop, selection, tool_env, approvals, self._preparation, bus)
        self._turns.withdraw_questions()
        for extension in tool_env.extensions:
            extension.start()

    @property
    def id(self) -> str:
        return self.journal.id

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def busy(self) -> bool:
        return self._turns.busy

    @property
    def error(self) -> str | None:
        """Why the last turn stopped short."""
        return self._turns.ending.error

    def extension(self, kind: type[X]) -> X:
        return next(extension for extension in self.tool_env.extensions if isinstance(extension, kind))

    def subscribe(self, after_seq: int = 0) -> AsyncIterator[Item]:
        """The stored events after that seq, then live events and signals until the engine closes."""
        return self._bus.subscribe(self.journal, after_seq)

    def notify(self, text: str) -> None:
        """Tells the user something that is not logged or sent to the model."""
        self._bus.publish(Notice(text, "info"))

    def send(self, text: str, files: Sequence[Path | Image] = ()) -> None:
        """Starts a turn. While one is under way, the message steers it at the next step."""
        self._post(self._letter(text, files), self._loop.inbox.steering)

    def queue(self, text: str, files: Sequence[Path | Image] = ()) -> None:
        """Like `send`, but waits for the turn under way to end."""
        self._post(self._letter(text, files), self._loop.inbox.queued)

    @property
    def waiting(self) -> list[str]:
        return [letter.text for letter in self._loop.inbox.steering + self._loop.inbox.queued]

    def take_waiting(self) -> list[str]:
        texts = self.waiting
        self._loop.inbox.steering.clear()
        self._loop.inbox.queued.clear()
        return texts

    def carry_on(self, reopen: bool = False) -> None:
        """Goes on with an unfinished turn. With `reopen`, a finished one has its answer checked anew."""
        if not self.busy and (self.state.unfinished or (reopen and self.state.turn)):
            self._log_settings()
            self._turns.resume()

    def decide(self, request_seq: int, answer: Answer) -> None:
        request = self._approvals.pending(request_seq)
        redacted = {"reason": self.tool_env.redactor.redact(answer.reason)}
        if answer.arguments is not None:
            redacted["arguments"] = self.tool_env.redactor.redact_known(answer.arguments)
            try:
                self.tool_env.registry.parse(request.tool, redacted["arguments"])
            except ToolError as error:
                raise UsageError(str(error)) from error
        self._approvals.decide(request, answer.model_copy(update=redacted))

    def cancel(self) -> None:
        self._turns.stop(Halt("interrupted", "Interrupted by the user."))

    def pause(self, why: str) -> None:
        """Unlike `cancel`, it leaves the calls that have not started for whoever resumes the session."""
        self._turns.stop(Halt("paused", why))

    async def wait(self) -> Status:
        """Returns when the engine is idle, with how the last turn ended."""
        return await self._turns.wait()

    def set_mode(self, mode: Mode) -> None:
        self.settings.mode = mode
        self._settings_changed()

    def set_model(self, name: str) -> None:
        self._selection.switch(name)
        self._settings_changed()

    def set_effort(self, effort: Effort | None) -> None:
        self.settings.effort = effort
        self._settings_changed()

    def compact(self) -> None:
        if self.busy or self.state.open_steps:
            raise UsageError("The conversation can be compacted once this turn has ended.")
        if not self._loop.context.view.entries:
            raise UsageError("There is nothing to compact.")
        self._turns.compact()

    @property
    def context_window(self) -> int | None:
        return self._loop.compactor.window

    def context_report(self) -> list[tuple[str, int]]:
        return self._loop.context.report() if self.state.briefed else []

    def status(self) -> StatusLine:
        window = self.context_window
        model = self._loop.caller.model
        spent = self.state.spent
        return StatusLine(
            mode=self.settings.mode,
            sandbox=self._sandbox_label(),
            sandbox_kind=self.tool_env.sandbox.kind,
            isolated=self.tool_env.sandbox.isolated,
            model=f"auto: {model}" if self._selection.is_auto else model,
            effort=self._selection.effort,
            context=min(1.0, self._loop.context.estimate() / window) if window else None,
            cost_usd=spent.cost_usd,
            estimated=spent.estimated,
            branch=current_branch(self.workspace),
        )

    async def run_user_command(self, command: str, on_output: Callable[[str], None]) -> str:
        output = await user_shell.run_user_command(self.tool_env, command, on_output)
        text = (
            f"The user ran this on their own machine:\n$ {self.tool_env.redactor.redact(command)}\n{output}"
        )
        self._loop.inbox.notes.append(Note(topic="user_shell", text=text))
        if not self.busy:
            self._log_settings()
            self._loop.inbox.deliver_notes()
        return output

    def standing_rules(self) -> list[tuple[str, str]]:
        return self._approvals.standing_rules()

    def revoke(self, rule: str) -> None:
        self._approvals.revoke(rule)

    async def close(self) -> None:
        """A call that waits for approval goes on waiting, for whoever resumes the session."""
        if self._closed:
            return
        self._closed = True
        if any(request.kind in ("call", "delegated", "check") for request in self.state.approvals.values()):
            self.pause("A call waits for approval.")
        self.cancel()
        try:
            await self.wait()
            await self.tool_env.shell.close()
            with suppress(StoreError):  # the write log stays, for whoever opens the session next
                await self._preparation.log_background_work()
            await self.tool_env.close()
        finally:
            self._bus.close()
            self.journal.close()

    def _follow_rewind(self, event: Event) -> None:
        if isinstance(event, Rewound):
            self.tool_env.shell.move_to(self.workspace.root / (self.state.cwd or self.workspace.start))

    def _letter(self, text: str, files: Sequence[Path | Image]) -> PendingMessage:
        if not text.strip() and not files:
            raise UsageError("The message is empty. Say what you want done.")
        if len(text) > MAX_MESSAGE_CHARACTERS:
            raise UsageError(
                f"A message can have {MAX_MESSAGE_CHARACTERS:,} characters. Put a longer one in a file."
            )
        if files:
            self.tool_env.secrets.refresh()
        letter = PendingMessage(
            self.tool_env.redactor.redact(text), [attachments.load(it, self.tool_env) for it in files]
        )
        if letter.text != text:
            self._bus.publish(Notice("A secret in your message was redacted before it was saved or sent."))
        info = self._loop.caller.info
        if not info.vision and any(file.media_type.startswith("image/") for file in letter.files):
            self._bus.publish(Notice(f"{info.name} cannot see images. Choose another model to show it one."))
        return letter

    def _post(self, letter: PendingMessage, waiting: list[PendingMessage]) -> None:
        if self.busy:
            waiting.append(letter)
        else:
            self._log_settings()
            self._turns.begin(letter)

    def _settings_changed(self) -> None:
        if self.state.log:  # a session in which nothing was said is not worth keeping
            self._log_settings()

    def _log_settings(self) -> None:
        of_the_model = self.settings.model_dump(
            include={"api_base", "context_window", "effort", "tool_calls", "small_model"},
            exclude_defaults=True,
        )
        # A sandbox that nobody named is chosen anew on resume.
        unnamed = {"sandbox": None} if self.settings.sandbox is None else {}
        configured = Configured(
            workspace=str(self.workspace.root),
            start=self.workspace.display(self.workspace.start),
            model=self.settings.model or "",
            mode=self.settings.mode,
            sandbox=self.tool_env.sandbox.kind,
            more=self._carried | of_the_model | unnamed,
        )
        last = self.state.configured
        if last is None or last.model_copy(update={"seq": 0, "at": 0.0}) != configured:
            self.journal.append(configured)

    def _sandbox_label(self) -> str:
        if not self.tool_env.sandbox.isolated:
            return "no sandbox" if self.policy.host_only else "unsandboxed"
        rules = [*self.settings.allow, *self.policy.granted]
        network = "some network" if any(rule.startswith("net") for rule in rules) else "no network"
        return f"{self.tool_env.sandbox.kind}, {network}"
