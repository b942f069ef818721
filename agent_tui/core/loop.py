"""The agent: run the calls, ask the model, and again until it answers."""

from itertools import islice

from agent_tui.models.protocol import ModelError
from agent_tui_sessions.events import ModelResponse, Note, UserMessage

from .budgets import USUAL_REPLY
from .compaction import Compactor
from .context import ModelContext
from .extension import Parts
from .halt import Halt
from .system_prompt import SystemPrompt
from .tool_pipeline import ToolPipeline

MAX_CUT_REPLIES = 4
OBJECTION = "objection"  # the topic of a note that sends an answer back


class Loop:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.context = ModelContext(parts.journal)
        self.compactor = Compactor(parts.journal, self.context, parts.caller, parts.bus)
        self._system_prompt = SystemPrompt(parts, self.context)
        self._pipeline = ToolPipeline(parts)

    async def run(self) -> None:
        self.parts.caller.begin_turn()
        await self._system_prompt.open_turn()
        while not await self._is_done():
            await self._pipeline.drain()
            await self._tell()
            await self.compactor.fit()
            self._check_finish(await self._respond())

    async def _is_done(self) -> bool:
        if not self._is_answered():
            return False
        for extension in self.parts.extensions:
            if objection := await extension.on_answer():
                self.parts.journal.append(Note(topic=OBJECTION, text=objection))
                return False
        return not self.parts.inbox.steering

    def _is_answered(self) -> bool:
        if self.parts.inbox.steering:
            return False
        for event in reversed(self.parts.journal.state.events):
            if isinstance(event, UserMessage) or (isinstance(event, Note) and event.topic == OBJECTION):
                break
            if isinstance(event, ModelResponse):
                return not event.calls and event.finish in ("stop", "tool_calls")
        return False

    def _check_finish(self, response: ModelResponse) -> None:
        if response.finish == "content_filter":
            raise Halt(
                "content_filter", "The provider's content filter stopped the reply. Reword the request."
            )
        if response.finish == "length":
            latest = (it for it in reversed(self.parts.journal.state.events) if isinstance(it, ModelResponse))
            if [it.finish for it in islice(latest, MAX_CUT_REPLIES)] == ["length"] * MAX_CUT_REPLIES:
                raise Halt(
                    "output_limit", "The model keeps running into its output limit. Ask for less at a time."
                )

    async def _tell(self) -> None:
        self.parts.inbox.deliver()
        for message in self.parts.inbox.take_new_messages():
            for extension in self.parts.extensions:
                await extension.on_message(message)
        for extension in self.parts.extensions:
            await extension.before_request()
        self._system_prompt.before_call()
        self.parts.inbox.deliver_notes()
        next_cost = self.parts.caller.info.worst_cost(self.context.estimate(), USUAL_REPLY // 8) or 0
        if warning := self.parts.budgets.nearing(next_cost):
            self.parts.journal.append(Note(topic="limit", text=warning))

    async def _respond(self) -> ModelResponse:
        withheld = {name for extension in self.parts.extensions for name in extension.withheld_tools()}
        while True:
            await self._system_prompt.after_compaction()
            try:
                return await self.parts.caller.respond(self.context, withheld)
            except ModelError as overflow:
                await self.compactor.recover(overflow)
