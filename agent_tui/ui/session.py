"""Stands between the screen and the engine: what the user does goes in, events come out to the panes."""

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_tui import logs
from agent_tui.errors import UsageError
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError
from agent_tui_sessions.events import ApprovalRequested, Rewound
from agent_tui_sessions.records import Answer, Mode

from .chat.entries import Entry, Remark, Welcome
from .panes import Panes
from .prompt import Prompt

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine
    from agent_tui.core.feed import Item

EXPLAINED = (UsageError, SandboxError, SessionError, StoreError)  # their messages name the cause and the fix
LONG_TURN_SECONDS = 10  # after which the user has probably looked away
DEMO_NOTICE = "Demo: the replies are scripted; tools, sandbox and approvals are real."


class Session:
    def __init__(self, panes: Panes, call_user: Callable[[str], None]) -> None:
        self.engine: Engine | None = None
        self.is_demo = False
        self._panes = panes
        self._call_user = call_user
        self._tasks: set[asyncio.Task[None]] = set()
        self._commands: set[asyncio.Task[None]] = set()  # the user's own, started with !
        self._turn: asyncio.Task[None] | None = None
        self._waiting: dict[str, Prompt.Submitted] = {}  # by text, to give them back with their images
        self._asides: list[tuple[int, Entry]] = []  # with the log's length when each was shown

    async def attach(self, engine: "Engine", is_demo: bool = False) -> None:
        """Shows this session in place of the one before, which is closed."""
        self._return_waiting()
        await self.close()
        self.engine = engine
        self.is_demo = is_demo
        self._asides.clear()
        self._load(engine, engine.state.seq)
        feed = engine.subscribe(engine.state.seq)

        async def follow() -> None:
            async for item in feed:
                try:
                    self._take(engine, item)
                except Exception as error:  # one event that cannot be shown must not freeze the screen
                    self.fail(error)

        self.spawn(follow())

    async def close(self) -> None:
        tasks = self._tasks - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self.engine:
            await self.engine.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def show(self, entry: Entry) -> None:
        self._asides.append((self.engine.state.seq if self.engine else 0, entry))
        self._panes.add(entry)

    def fail(self, error: BaseException) -> None:
        self.show(Remark(str(error) if isinstance(error, EXPLAINED) else logs.unexpected(error), "error"))

    def submit(self, engine: "Engine", message: Prompt.Submitted) -> None:
        if message.kind == "shell":
            self._commands.add(self.spawn(self._run_command(engine, message.text)))
            return
        if not (message.queued or message.files) and self._panes.approval.take_reply(message.text):
            return
        try:
            (engine.queue if message.queued else engine.send)(message.text, message.files)
        except EXPLAINED as error:
            self._panes.prompt.restore(message)
            self.fail(error)
        else:
            if message.text in engine.waiting:
                self._waiting[message.text] = message
                if self._panes.approval.request:
                    self._panes.activity.hint("This waits until the box below is answered")
            self._panes.chat.go_to(None)
            self.settle()

    def decide(self, request_seq: int, answer: Answer, mode: Mode | None) -> None:
        if self.engine:
            self.engine.decide(request_seq, answer)
            if mode:
                self.engine.set_mode(mode)
            self._panes.chat.go_to(None)
            if self.engine.state.open_steps:
                self.engine.carry_on()  # does nothing unless the turn was paused

    def interrupt(self) -> bool:
        """Whether there was anything to interrupt. The user's own command goes first."""
        if self._commands:
            for task in self._commands:
                task.cancel()
            return True
        if self.engine and self.engine.busy:
            self._return_waiting()
            self.engine.cancel()
            return True
        return False

    def settle(self) -> None:
        """Catches up with what the engine changes without an event, such as becoming idle."""
        self._panes.changed()
        if self.engine and self.engine.busy and (self._turn is None or self._turn.done()):
            self._turn = self.spawn(self._await_idle(self.engine))

    def _take(self, engine: "Engine", item: "Item") -> None:
        if isinstance(item, Rewound):
            self._load(engine, item.seq)
            return
        if self._panes.apply(item):
            self.settle()
        if isinstance(item, ApprovalRequested):
            self._call_user(f"Waiting for you: {item.title}")

    def _load(self, engine: "Engine", upto_seq: int) -> None:
        opening: list[Entry] = [Welcome(place_of(engine.workspace.root))]
        if self.is_demo:
            opening = [Welcome("a scratch repository"), Remark(DEMO_NOTICE, "warning")]
        self._panes.load(engine, opening, upto_seq)
        # The command that rewound may have reported before its event arrived here.
        self._asides = [(seq, entry) for seq, entry in self._asides if seq >= upto_seq]
        for _, entry in self._asides:
            self._panes.add(entry)

    async def _await_idle(self, engine: "Engine") -> None:
        clock = asyncio.get_running_loop().time
        started = clock()
        while engine.busy:
            status = await engine.wait()
            if status != "interrupted" and clock() - started >= LONG_TURN_SECONDS:
                self._call_user("Finished" if status == "done" else "Stopped")
        self._return_waiting()

    async def _run_command(self, engine: "Engine", command: str) -> None:
        card = self._panes.chat.transcript.add_command(command)
        self._panes.chat.go_to(None)
        self._panes.changed()

        def show(text: str) -> None:
            card.append(text)
            self._panes.draw_soon()

        try:
            card.finish(await engine.run_user_command(command, show))
        except BaseException:
            card.finish(f"{card.output.rstrip()}\n[stopped]")
            raise
        finally:
            self._panes.changed()

    def _return_waiting(self) -> None:
        prompt = self._panes.prompt
        for text in reversed(self.engine.take_waiting() if self.engine else []):
            if text in self._waiting:
                prompt.restore(self._waiting[text])
            else:
                prompt.set_text(f"{text}\n{prompt.text}".rstrip())
        self._waiting.clear()
        self._panes.changed()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._commands.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)


def place_of(folder: Path) -> str:
    return f"~/{folder.relative_to(Path.home())}" if Path.home() in folder.parents else str(folder)
