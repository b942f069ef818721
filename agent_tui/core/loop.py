"""The agent: run the calls, ask the model, and again until it answers."""

from dataclasses import dataclass
from itertools import islice

from agent_tui.models.protocol import ModelError
from agent_tui_sessions.events import ModelResponse, Note, UserMessage
from agent_tui_sessions.journal import Journal

from .budgets import USUAL_REPLY, Budgets
from .compaction import Compactor
from .halt import Halt
from .inbox import Inbox
from .model_calls import ModelCaller
from .pipeline import Pipeline
from .system_prompt import SystemPrompt
from .token_counts import ModelContext
from .tool_environment import ToolEnvironment

MAX_CUT_REPLIES = 4
OBJECTION = "objection"  # the topic of a note that sends an answer back


@dataclass(frozen=True)
class Loop:
    journal: Journal
    tool_env: ToolEnvironment
    context: ModelContext
    system_prompt: SystemPrompt
    pipeline: Pipeline
    caller: ModelCaller
    compactor: Compactor
    budgets: Budgets
    inbox: Inbox

    async def run(self) -> None:
        self.caller.begin_turn()
        await self.system_prompt.open_turn()
        while not await self._is_done():
            await self.pipeline.drain()
            await self._tell()
            await self.compactor.fit()
            self._check_finish(await self._respond())

    async def _is_done(self) -> bool:
        if not self._is_answered():
            return False
        for extension in self.tool_env.extensions:
            if objection := await extension.on_answer():
                self.journal.append(Note(topic=OBJECTION, text=objection))
                return False
        return not self.inbox.steering

    def _is_answered(self) -> bool:
        if self.inbox.steering:
            return False
        for event in reversed(self.journal.state.events):
            if isinstance(event, UserMessage) or (isinstance(event, Note) and event.topic == OBJECTION):
                break
            if isinstance(event, ModelResponse):
                return not event.calls and event.finish in ("stop", "tool_calls")
        return False

    def _check_finish(self, response: ModelResponse) -> None:
        if response.finish == "content_filter":
            raise Halt("failed", "The provider's content filter stopped the reply. Reword the request.")
        if response.finish == "length":
            latest = (it for it in reversed(self.journal.state.events) if isinstance(it, ModelResponse))
            if [it.finish for it in islice(latest, MAX_CUT_REPLIES)] == ["length"] * MAX_CUT_REPLIES:
                raise Halt("failed", "The model keeps running into its output limit. Ask for less at a time.")

    async def _tell(self) -> None:
        self.inbox.deliver()
        for message in self.inbox.take_new_messages():
            for extension in self.tool_env.extensions:
                await extension.on_message(message)
        for extension in self.tool_env.extensions:
            await extension.before_request()
        self.system_prompt.before_call()
        self.inbox.deliver_notes()
        next_cost = self.caller.info.worst_cost(self.context.estimate(), USUAL_REPLY // 8) or 0
        if warning := self.budgets.nearing(next_cost):
            self.journal.append(Note(topic="limit", text=warning))

    async def _respond(self) -> ModelResponse:
        withheld = {name for extension in self.tool_env.extensions for name in extension.withheld_tools()}
        while True:
            await self.system_prompt.after_compaction()
            try:
                return await self.caller.respond(self.context, withheld)
            except ModelError as overflow:
                await self.compactor.recover(overflow)
