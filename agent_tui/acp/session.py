"""An editor's session: runs its prompts on an engine, and sends back the updates."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from acp import Client, RequestError, schema

from agent_tui.config.settings import MODES, describe_mode
from agent_tui.core.engine import Engine
from agent_tui.core.event_bus import Item
from agent_tui.core.signals import Output
from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui.wiring.launcher import Launcher
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError
from agent_tui_sessions.events import ApprovalRequested, BaseEvent, ModelResponse
from agent_tui_sessions.records import Status

from .approvals import ApprovalRelay
from .prompts import Block, Message
from .updates import Translator, Update, notice_chunk

NOT_FOUND = -32002
INVALID = -32602
FAILED = -32603
OUTPUT_SECONDS = 0.1
LAST_UPDATES_SECONDS = 1
_STOP_REASONS: dict[Status, schema.StopReason] = {
    "done": "end_turn",
    "check_failed": "end_turn",
    "limit": "max_turn_requests",
    "interrupted": "cancelled",
    "paused": "cancelled",
}


@contextmanager
def as_protocol_errors() -> Iterator[None]:
    """Raises our errors as the protocol's, with the same message."""
    try:
        yield
    except (RequestError, ConnectionError):
        raise
    except (StoreError, SandboxError) as error:
        raise RequestError(FAILED, str(error)) from error
    except (UsageError, SessionError) as error:
        raise RequestError(INVALID, str(error)) from error
    except Exception as error:
        raise RequestError(FAILED, logs.unexpected(error)) from error


class Session:
    """Connects one engine to the editor."""

    def __init__(self, launcher: Launcher, engine: Engine, editor: Client, notices: Sequence[str]) -> None:
        """Starts relaying the engine's events to the editor.

        Call it in the task that handles the editor's request. No update is sent until that ends.
        """
        self.id = engine.id
        self._launcher = launcher
        self._engine = engine
        self._editor = editor
        self._translator = Translator(engine)
        self._approvals = ApprovalRelay(engine, editor)
        self._cancels = 0
        self._is_stopping = False
        self._sent_seq = engine.state.seq
        self._sent_more = asyncio.Event()
        self._items = engine.subscribe(engine.state.seq)
        self._output_sender: asyncio.Task[None] | None = None
        left_open = list(engine.state.approvals.values())
        self._relay = asyncio.create_task(self._relay_all(asyncio.current_task(), notices, left_open))

    def modes(self) -> schema.SessionModeState:
        sandbox = self._engine.sandbox.kind
        modes = [
            schema.SessionMode(id=mode, name=mode.capitalize(), description=describe_mode(mode, sandbox))
            for mode in MODES
        ]
        return schema.SessionModeState(current_mode_id=self._engine.settings.mode, available_modes=modes)

    def set_mode(self, mode: str) -> None:
        if mode not in MODES:
            raise UsageError(f"There is no mode {mode!r}. Choose one of: {', '.join(MODES)}.")
        self._engine.set_mode(mode)

    async def replay(self) -> None:
        await self._send(self._translator.history())

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        """Runs a turn to its end. During a turn, it steers that turn instead."""
        if self._is_stopping:  # or the message would steer a turn that is about to end
            await self._engine.wait()
            self._is_stopping = False
        cancels = self._cancels
        self._deliver(Message(blocks, self._engine))
        turn = asyncio.create_task(self._engine.wait())
        reply = asyncio.create_task(self._approvals.needs_reply.wait())
        try:
            await asyncio.wait([turn, reply], return_when=asyncio.FIRST_COMPLETED)
            if self._cancels != cancels:
                await turn
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            status = turn.result() if turn.done() and not turn.cancelled() else "done"
            turn.cancel()
            reply.cancel()
        await self._catch_up()
        return "cancelled" if self._cancels != cancels else self._stop_reason(status)

    def cancel(self) -> None:
        self._cancels += 1
        self._is_stopping = self._engine.busy
        self._engine.take_waiting()
        self._engine.cancel()

    async def close(self) -> None:
        try:
            await self._engine.close()
            await asyncio.wait([self._relay], timeout=LAST_UPDATES_SECONDS)
        finally:
            for task in filter(None, (self._relay, self._output_sender)):
                task.cancel()
            await self._approvals.close()
            await self._launcher.close()

    def _deliver(self, message: Message) -> None:
        if not self._approvals.take_reply(message.text):
            self._engine.send(message.text, message.files)
        elif message.files:
            self._engine.send("", message.files)

    def _stop_reason(self, status: Status) -> schema.StopReason:
        if status in _STOP_REASONS:
            return _STOP_REASONS[status]
        state = self._engine.state
        last = next((event for event in reversed(state.events) if isinstance(event, ModelResponse)), None)
        if last and state.turn and last.seq > state.turn.seq and last.finish == "length":
            return "max_tokens"
        raise RequestError(FAILED, self._engine.error or "The turn failed.")

    async def _catch_up(self) -> None:
        """Waits until the turn's updates are sent: they must precede the prompt's response."""
        seq = self._engine.state.seq
        while self._sent_seq < seq and not self._relay.done():
            self._sent_more.clear()
            await self._sent_more.wait()

    async def _relay_all(
        self,
        opening: asyncio.Task[object] | None,
        notices: Sequence[str],
        left_open: Sequence[ApprovalRequested],
    ) -> None:
        try:
            if opening:
                await asyncio.wait([opening])
            await self._send(map(notice_chunk, notices))
            for request in left_open:
                self._approvals.ask(request)
            async for item in self._items:
                await self._relay_one(item)
        except ConnectionError:
            pass  # the editor has gone, and the session is about to be closed
        finally:
            self._sent_more.set()

    async def _relay_one(self, item: Item) -> None:
        try:
            await self._send(self._translator.live(item))
        except ConnectionError:
            raise
        except Exception as error:  # one update that cannot be shown must not stop the others
            await self._send([notice_chunk(logs.unexpected(error))])
        if isinstance(item, Output) and (self._output_sender is None or self._output_sender.done()):
            self._output_sender = asyncio.create_task(self._send_output())
        if isinstance(item, ApprovalRequested):
            self._approvals.ask(item)
        if isinstance(item, BaseEvent):
            self._approvals.withdraw_settled()
            self._sent_seq = item.seq
            self._sent_more.set()

    async def _send_output(self) -> None:
        await asyncio.sleep(OUTPUT_SECONDS)
        with suppress(ConnectionError):
            await self._send(self._translator.new_output())

    async def _send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            await self._editor.session_update(session_id=self.id, update=update)
