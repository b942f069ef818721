"""Follows a run on a service, and sends it the user's messages and answers."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, get_args
from urllib.parse import urlsplit

from agent_tui.core.engine import StatusLine
from agent_tui.core.event_bus import Item
from agent_tui.core.signals import Output, Signal
from agent_tui.errors import UsageError
from agent_tui.remote import Client, Connection, Run, ServiceError, Unreachable
from agent_tui.ui.chat.entries import NoticeEntry, Welcome
from agent_tui.ui.panes import Panes
from agent_tui.ui.session import Session
from agent_tui.util.text import one_line
from agent_tui_sandboxes.secrets.redaction import has_mark
from agent_tui_sessions.events import (
    ApprovalRequested,
    Event,
    ToolFinished,
    TurnEnded,
    TurnResumed,
    UserMessage,
)
from agent_tui_sessions.records import Answer, Mode
from agent_tui_sessions.state import State

from ..prompt.widget import Prompt

if TYPE_CHECKING:
    from agent_tui.core.event_bus import Item

KEPT_OUTPUT = 64_000  # characters of each running command
RECHECK_SECONDS = 2
LEAVING_SECONDS = 5  # for what is still being sent when the user quits
_NO_SHELL = "That command would run on this machine, not where the run is. Ask the agent to run it."
_NO_QUEUE = "A service keeps no message for after the turn. Send it now to steer, or wait for the turn's end."


class AttachedRun:
    """A `SessionView` of a remote run: a copy of its log, updated from its event stream."""

    def __init__(self, client: Client, record: Run, log: list[Event], changed: Callable[[], None]) -> None:
        """`changed` is called when the run's record or the connection changes."""
        self.client = client
        self.record = record
        self.state = State(map(_reworded, log))
        self.connection = Connection(online=True)
        self.has_given_up = False
        self.waiting = [] if self.state.turn else [record.prompt]
        self.output: dict[int, str] = {}  # by step, as far as it came since attaching
        self._changed = changed

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def busy(self) -> bool:
        return self.record.active

    def status(self) -> StatusLine:
        configured = self.state.configured
        chosen = self.record.settings
        mode: Mode = next((mode for mode in get_args(Mode) if mode == chosen.get("mode")), "ask")
        sandbox = configured.sandbox if configured else ""
        return StatusLine(
            mode=configured.mode if configured else mode,
            sandbox=sandbox,
            sandbox_kind=sandbox,
            isolated=sandbox != "local",
            model=configured.model if configured else str(chosen.get("model") or "not started"),
            effort=str(chosen.get("effort") or ""),
            context=None,
            cost_usd=self.state.spent.cost_usd,
            estimated=self.state.spent.estimated,
            branch=self.record.branch,
        )

    async def subscribe(self, after_seq: int) -> AsyncIterator[Item]:
        """Yields the run's events. Reconnects until refused for good, as for a revoked token."""
        updates = self.client.follow(self.id, after_seq, stay=True, patience=math.inf)
        try:
            async with aclosing(updates):
                async for update in updates:
                    if isinstance(update, Run):
                        self.record = update
                        self._changed()
                    elif isinstance(update, Connection):
                        self.connection = update
                        self._changed()
                    else:
                        self._take(update)
                        yield update
        except ServiceError as error:
            self.connection = Connection(online=False, problem=str(error))
            self.has_given_up = True
            self._changed()

    async def close(self) -> None:
        """Closes the connection. The run goes on."""
        await self.client.close()

    def _take(self, item: Item) -> None:
        if not isinstance(item, Signal):
            self.state.apply(_reworded(item))
        match item:
            case Output():
                self.output[item.step] = (self.output.get(item.step, "") + item.text)[-KEPT_OUTPUT:]
            case ToolFinished():
                self.output.pop(item.step, None)
            case UserMessage() if item.text not in self.waiting and has_mark(item.text):
                del self.waiting[:1]  # a secret was taken out of it
            case UserMessage():
                self.delivered(item.text)

    def delivered(self, text: str) -> None:
        with suppress(ValueError):  # it may be another client's
            self.waiting.remove(text)


def _reworded(event: Event) -> Event:
    """Rewords a request to run on the host, since that host is the server and not this machine."""
    if isinstance(event, ApprovalRequested) and event.on_host:
        return event.model_copy(update={"why": "This runs on the server, outside any sandbox."})
    return event


class AttachedSession(Session[AttachedRun]):
    """Sends user actions to the service. It runs nothing on this machine."""

    def __init__(self, panes: Panes, alert_user: Callable[[str], None]) -> None:
        super().__init__(panes, alert_user)
        self._in_order = asyncio.Lock()
        self._answered: set[int] = set()  # requests whose answer is still on its way into the log
        self._turn_began = time.monotonic()
        self._end_is_reported = False
        panes.approval.scopes = ("session",)

    async def attach(self, client: Client, record: Run) -> None:
        log, repositories = await client.log(record.id), await client.repositories()
        allowed = [mode for it in repositories if it.name == record.repository for mode in it.modes]
        approval = self._panes.approval
        approval.modes = [mode for mode in approval.modes if mode in allowed] or approval.modes
        run = AttachedRun(client, record, log, self._show_record)
        self._panes.can_answer = lambda seq: run.busy and seq not in self._answered
        self.watch(run, [Welcome(f"{record.repository} at {client.address.url} · run {record.id}")])
        self._show_record()
        if run.state.approvals:
            self.spawn(self._explain_refusals(run))

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LEAVING_SECONDS), self._in_order:
                pass
        await super().close()

    def submit(self, engine: AttachedRun, message: Prompt.Submitted) -> None:
        def give_back() -> None:
            engine.delivered(message.text)
            self._panes.prompt.restore(message)

        if message.kind == "shell" or (message.queued and engine.busy):
            self._panes.prompt.restore(message)
            self.show(NoticeEntry(_NO_SHELL if message.kind == "shell" else _NO_QUEUE, "warning"))
        elif not self._panes.approval.take_reply(message.text):
            engine.waiting.append(message.text)
            self._send(lambda: _deliver(engine, message.text), give_back)
            if self._panes.approval.request:
                self._panes.activity.hint("This waits until the box below is answered")

    def decide(self, request_seq: int, answer: Answer, mode: Mode | None) -> None:
        if (run := self.engine) is None:
            return
        if not run.connection.online:  # refused at once, so that what was typed stays in its field
            raise UsageError("The service is out of reach. Answer once it is back.")
        self._answered.add(request_seq)

        async def send() -> None:
            await run.client.decide(run.id, request_seq, answer, mode)
            self.spawn(self._await_acceptance(run, request_seq, ask_again))

        def ask_again() -> None:
            self._answered.discard(request_seq)
            self.sync()
            if typed := answer.reason or answer.arguments:
                self.show(NoticeEntry(f"You wrote: {typed}"))

        self._send(send, ask_again)

    async def _await_acceptance(
        self, run: AttachedRun, request_seq: int, ask_again: Callable[[], None]
    ) -> None:
        """Waits for the service to accept an answer.

        Calls `ask_again` if it does not, as after a bad edit.
        """
        await asyncio.sleep(RECHECK_SECONDS)
        while request_seq in run.state.approvals:
            with suppress(ServiceError):
                if any(it.request.seq == request_seq for it in await run.client.approvals(run.id)):
                    ask_again()
                    return
            await asyncio.sleep(RECHECK_SECONDS)

    def interrupt(self) -> bool:
        run = self.engine
        if run is None or not run.busy:
            return False
        self._panes.activity.hint("Interrupting")
        self._send(lambda: run.client.cancel(run.id))
        return True

    def _send(
        self, request: Callable[[], Awaitable[object]], undo: Callable[[], None] = lambda: None
    ) -> None:
        """Sends requests in the background, in order. `undo` is called if one fails."""

        async def send() -> None:
            try:
                async with self._in_order:
                    await request()
            except ServiceError as error:
                advice = " Try again once it is back." if isinstance(error, Unreachable) else ""
                self.show(NoticeEntry(f"{error}{advice}", "error"))
                undo()
                self.sync()

        self.spawn(send())
        self._panes.chat.go_to(None)
        self.sync()

    def _take(self, engine: AttachedRun, item: "Item") -> None:
        super()._take(engine, item)
        match item:
            case UserMessage(steering=False) | TurnResumed():
                self._turn_began = time.monotonic()
            case TurnEnded() if item.status != "paused":
                self._turn_ended(item.status, time.monotonic() - self._turn_began)
            case ApprovalRequested():
                self.spawn(self._explain_refusals(engine, after_seq=item.seq - 1))

    async def _explain_refusals(self, run: AttachedRun, after_seq: int = 0) -> None:
        with suppress(ServiceError):  # then an attempt to approve gets the same explanation
            for approval in await run.client.approvals(run.id):
                if approval.refusal and approval.request.seq > after_seq:
                    self.show(NoticeEntry(f"{approval.refusal} You can only reject it.", "warning"))

    def _show_record(self) -> None:
        if (run := self.engine) is None:
            return
        host = urlsplit(run.client.address.url).netloc
        is_up = run.connection.online
        activity = self._panes.activity
        self._panes.status.link = (
            f"{run.record.status.replace('_', ' ') if is_up else 'offline'} at {host}",
            is_up,
        )
        if is_up and activity.alert:
            self._panes.approval.clear_problem()
        activity.alert = "" if is_up else "Disconnected" if run.has_given_up else "Offline · reconnecting"
        activity.progress = "Queued" if run.record.status == "queued" else ""
        if run.has_given_up:
            self.show(NoticeEntry(f"{run.connection.problem} Quit, and attach again.", "error"))
        if run.busy:
            self._end_is_reported = False
        elif not self._end_is_reported:
            self._end_is_reported = True
            self._report_end(run)
        self.sync()

    def _report_end(self, run: AttachedRun) -> None:
        """Shows an error that no turn logged, such as a repository that could not be fetched."""
        error = (run.record.result or {}).get("error")
        logged = next((it.error for it in reversed(run.state.events) if isinstance(it, TurnEnded)), None)
        if error and error != logged:
            self.show(
                NoticeEntry(one_line(str(error), 2000), "error" if run.record.status == "failed" else "info")
            )


async def _deliver(run: AttachedRun, text: str) -> Run:
    """Steers an active run or resumes an ended one. If its state has just changed, tries the other."""
    steer, resume = run.client.steer, run.client.resume
    first, second = (steer, resume) if run.busy else (resume, steer)
    try:
        return await first(run.id, text)
    except ServiceError as error:
        if error.code != "conflict":
            raise
        return await second(run.id, text)
