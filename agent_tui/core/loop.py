"""The agent loop: ask the model, run the tools that it calls, and repeat until it answers."""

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

MAX_CUT_REPLIES = 4  # in a row that end at the output limit
OBJECTION = "objection"  # the topic of the note with which an extension rejects an answer


class Loop:
    """The loop of one agent: a session's main agent, or a sub-agent."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.context = ModelContext(parts.journal)
        self.compactor = Compactor(parts.journal, self.context, parts.caller, parts.bus)
        self._system_prompt = SystemPrompt(parts, self.context)
        self._tools = ToolPipeline(parts)

    async def run(self) -> None:
        """Works on the current turn until it is done. Raises `Halt` if it has to stop before that."""
        self.parts.caller.begin_turn()
        await self._system_prompt.begin_turn()
        while not await self._is_done():
            await self._tools.run_pending_calls()  # those of the last reply, also after a restart
            await self._update_context()
            await self.compactor.fit_window()
            response = await self._ask_model()
            self._halt_if_cut_off(response)

    async def _is_done(self) -> bool:
        """Whether the model has answered, no extension objects to that, and no new message is waiting."""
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

    def _halt_if_cut_off(self, response: ModelResponse) -> None:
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

    async def _update_context(self) -> None:
        """Adds what the model has yet to hear: the user's messages, notes, and a warning about limits."""
        self.parts.inbox.deliver()
        for message in self.parts.inbox.take_new_messages():
            for extension in self.parts.extensions:
                await extension.on_message(message)
        for extension in self.parts.extensions:
            await extension.before_request()
        self._system_prompt.before_request()
        self.parts.inbox.deliver_notes()
        next_cost = self.parts.caller.info.worst_cost(self.context.estimate(), USUAL_REPLY // 8) or 0
        if warning := self.parts.budgets.warning_near_limit(next_cost):
            self.parts.journal.append(Note(topic="limit", text=warning))

    async def _ask_model(self) -> ModelResponse:
        """Gets the model's next reply. If the request is too large, shrinks the context and retries."""
        withheld = {name for extension in self.parts.extensions for name in extension.withheld_tools()}
        while True:
            await self._system_prompt.after_compaction()
            try:
                return await self.parts.caller.respond(self.context, withheld)
            except ModelError as overflow:
                await self.compactor.recover(overflow)
