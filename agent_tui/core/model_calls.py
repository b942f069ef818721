"""Makes model calls: reserves their cost, retries them, and logs each one."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_tui.models.catalog import Abilities, ModelInfo
from agent_tui.models.dialects.translation import names_a_tool, translate
from agent_tui.models.protocol import DeltaKind, Message, Model, ModelError, Reply, Request
from agent_tui.models.retries import Retrier
from agent_tui.models.text_calls.adapter import TextCallAdapter
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sessions.events import ModelFailed, ModelResponse, SideCall
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import Charge, ToolCall, Usage
from agent_tui_tools.registry import Registry

from .budgets import Budgets
from .context import ModelContext, size
from .event_bus import EventBus
from .halt import Halt
from .model_selection import ModelSelection
from .signals import Delta, Notice, Thinking


@dataclass
class _Call:
    """One request, and how its latest try is going."""

    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]]
    input_estimate: int
    input_bound: Callable[[str], int]
    shown: bool  # whether its stream belongs in the chat
    withheld: Collection[str] = ()
    began: float = 0.0
    is_sent: bool = False
    output_limit: int | None = None
    streamed: dict[DeltaKind, list[str]] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began


class ModelCaller:
    """Calls the model. Raises ModelError if the request is too large, and `Halt` once retries run out."""

    def __init__(
        self,
        model: Model,
        selection: ModelSelection,
        budgets: Budgets,
        journal: Journal,
        bus: EventBus,
        redactor: Redactor,
        registry: Registry | None = None,
    ) -> None:
        self._model = TextCallAdapter(
            model,
            selection.tool_calls,
            notify=lambda text: bus.publish(Notice(text, "info")),
            is_tool=lambda name: names_a_tool(name, self._registry.parameters),
        )
        self._selection = selection
        self._budgets = budgets
        self._journal = journal
        self._bus = bus
        self._redactor = redactor
        self._registry = registry or Registry([])  # side calls have no tools
        self._chain = selection.chain
        self._retrier = Retrier(self._chain)

    @property
    def model(self) -> str:
        """The model that is asked next: the chosen one, or its fallback while that one is failing."""
        if self._chain != self._selection.chain:
            self._chain = self._selection.chain
            self._retrier = Retrier(self._chain)
        return self._retrier.current

    @property
    def info(self) -> ModelInfo:
        return self._selection.info(self.model)

    @property
    def abilities(self) -> Abilities:
        return self._selection.abilities(self.model)

    def begin_turn(self) -> None:
        self._retrier.reset()

    async def respond(self, context: ModelContext, withheld: Collection[str] = ()) -> ModelResponse:
        """Asks for the conversation's next reply, streams it to subscribers, and logs it."""
        view = context.view
        call = _Call(
            view.messages, view.tools, context.estimate(), context.upper_bound, shown=True, withheld=withheld
        )
        model, reply = await self._complete(call)
        # Only known keys are masked here: a made-up token in a test file must reach that file as written.
        redact = self._redactor.redact_known
        first = self._journal.state.last_step + 1
        calls = [
            self._translated(
                tool_call.model_copy(update={"step": step, "arguments": redact(tool_call.arguments)})
            )
            for step, tool_call in enumerate(reply.calls, first)
        ]
        response = ModelResponse(
            model=model,
            text=redact(reply.text),
            reasoning=redact(reply.reasoning),
            opaque=dict(reply.opaque),
            calls=calls,
            finish=reply.finish,
            charge=self._charge(model, reply.usage, reply.estimated, reply.cost_usd),
            seconds=call.seconds,
        )
        return self._journal.append(response)

    def _translated(self, call: ToolCall) -> ToolCall:
        return translate(call, self._registry.parameters)

    async def side_call(self, purpose: str, messages: Sequence[Message]) -> str:
        """Asks something outside the conversation, such as a summary. Only its cost is logged."""
        call = _Call(messages, (), size(messages), lambda _: size(messages, 1), shown=False)
        model, reply = await self._complete(call)
        charge = self._charge(model, reply.usage, reply.estimated, reply.cost_usd)
        self._journal.append(SideCall(purpose=purpose, model=model, charge=charge, seconds=call.seconds))
        return self._redactor.redact_known(reply.text)

    async def _complete(self, call: _Call) -> tuple[str, Reply]:
        while True:
            model = self.model
            try:
                reply = await self._try(model, call)
            except ModelError as error:
                await asyncio.sleep(self._delay_after(model, call, error))
            except asyncio.CancelledError:
                self._log_interruption(model, call)
                raise
            else:
                self._retrier.succeeded()
                return model, reply

    async def _try(self, model: str, call: _Call) -> Reply:
        info = self._selection.info(model)
        call.began = time.monotonic()
        call.streamed = {}
        call.is_sent = False
        async with self._budgets.reserve(info, call.input_bound(model)) as call.output_limit:
            return await self._send(model, call)

    async def _send(self, model: str, call: _Call) -> Reply:
        request = Request(
            model,
            call.messages,
            call.tools,
            effort=self._selection.effort if call.shown else None,
            max_output_tokens=call.output_limit,
            api_base=self._selection.api_base(model),
            context_window=self._selection.info(model).context_window,
            session=self._journal.id if call.shown else "",
        )

        def on_delta(kind: DeltaKind, text: str) -> None:
            call.streamed.setdefault(kind, []).append(text)
            if call.shown and kind != "arguments":
                self._bus.publish(Delta(kind, text))

        if call.shown:
            self._bus.publish(Thinking(model))
        call.is_sent = True
        return await self._model.complete(request, on_delta, self._selection.abilities(model), call.withheld)

    def _delay_after(self, model: str, call: _Call, error: ModelError) -> float:
        """Logs the failure, and returns the seconds until the next try. Raises if there is to be none."""
        retry = None if error.kind == "overflow" else self._retrier.failed(error)
        failure = ModelFailed(
            model=model,
            kind=error.kind,
            message=self._redactor.redact(str(error)),
            retry_in=retry.delay if retry else None,
            retry_model=retry.model if retry else None,
            charge=self._charge(model, error.usage, estimated=True) if error.usage else Charge(),
            seconds=call.seconds,
        )
        self._journal.append(failure)
        if error.kind == "overflow":
            raise error
        if retry is None:
            raise Halt("model_error", failure.message) from error
        return retry.delay

    def _log_interruption(self, model: str, call: _Call) -> None:
        """Logs an interrupted call's partial text and estimated cost. Input is billed even without output."""
        text = self._redactor.redact_known("".join(call.streamed.get("text", ())))
        charge = Charge()
        if call.is_sent:
            output = size(Message("assistant", "".join(pieces)) for pieces in call.streamed.values())
            usage = Usage(
                input_tokens=call.input_estimate, output_tokens=min(output, call.output_limit or output)
            )
            charge = self._charge(model, usage, estimated=True)
        if call.shown and text:
            partial = ModelResponse(
                model=model, text=text, finish="interrupted", charge=charge, seconds=call.seconds
            )
            self._journal.append(partial)
        else:
            failure = ModelFailed(
                model=model, kind="interrupted", message="Interrupted.", charge=charge, seconds=call.seconds
            )
            self._journal.append(failure)

    def _charge(self, model: str, usage: Usage, estimated: bool, stated: float | None = None) -> Charge:
        cost = self._selection.info(model).cost(usage) if stated is None else stated
        return Charge(usage=usage, cost_usd=cost, estimated=estimated)
