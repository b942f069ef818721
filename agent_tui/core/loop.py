"""The agent: run the calls, ask the model, and again until it answers."""

from dataclasses import dataclass

from agent_tui.models.protocol import ModelError
from agent_tui_sessions.events import ModelResponse, Note, UserMessage
from agent_tui_sessions.journal import Journal

from .briefing import Briefing
from .budgets import USUAL_REPLY, Budgets
from .caller import Caller
from .compaction import Compactor
from .halt import Halt
from .inbox import Inbox
from .pipeline import Pipeline
from .tokens import Context

MAX_CUT_REPLIES = 4


@dataclass(frozen=True)
class Loop:
    journal: Journal
    context: Context
    briefing: Briefing
    pipeline: Pipeline
    caller: Caller
    compactor: Compactor
    budgets: Budgets
    inbox: Inbox

    async def run(self) -> None:
        if self._is_answered():
            return
        self.caller.begin_turn()
        await self.briefing.open_turn()
        cut_replies = 0
        while not self._is_answered():
            await self.pipeline.drain()
            self._tell()
            await self.compactor.fit()
            response = await self._respond()
            cut_replies = cut_replies + 1 if response.finish == "length" else 0
            if cut_replies == MAX_CUT_REPLIES:
                raise Halt("failed", "The model keeps running into its output limit. Ask for less at a time.")
            if response.finish == "content_filter":
                raise Halt("failed", "The provider's content filter stopped the reply. Reword the request.")

    def _is_answered(self) -> bool:
        if self.inbox.steering:
            return False
        for event in reversed(self.journal.state.events):
            if isinstance(event, UserMessage):
                break
            if isinstance(event, ModelResponse):
                return not event.calls and event.finish in ("stop", "tool_calls")
        return False

    def _tell(self) -> None:
        self.briefing.before_call()
        self.inbox.deliver()
        next_cost = self.caller.info.worst_cost(self.context.estimate(), USUAL_REPLY // 8) or 0
        if warning := self.budgets.nearing(next_cost):
            self.journal.append(Note(topic="limit", text=warning))

    async def _respond(self) -> ModelResponse:
        while True:
            try:
                return await self.caller.respond(self.context)
            except ModelError as overflow:
                await self.compactor.recover(overflow)
