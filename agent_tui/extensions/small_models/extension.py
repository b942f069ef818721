"""Helps small models: shows them the task's files, and tells them when the work is not done."""

from collections.abc import Collection
from contextlib import suppress

from agent_tui.core.extension import Extension, Parts, PreparedCall
from agent_tui.core.outcome import (
    UNFINISHED,
    has_changed_files,
    should_change_files,
    tests_failed,
    unfinished,
)
from agent_tui.core.totals import this_turn
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.events import ModelResponse, Note, ToolFinished, UserMessage

from .guardrails import is_stuck, refusal, unfinished_work, withheld_tools
from .task_files import MAX_TASK, FilePreview, imported_files, named_files, relevant_files

_NOT_DONE = "No file has changed yet, so the task is not done. Make the change now, or say why you cannot."
_TESTS_FAIL = "The tests still fail, so the task is not done. Fix the code, or say why you cannot."


class SmallModels(Extension):
    """Active only for a small model. If a file search fails, the model is left to look for itself."""

    rule_name = "smallmodels"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._preview = FilePreview(parts)

    async def on_message(self, message: UserMessage) -> None:
        if self.parts.caller.abilities.is_small:
            with suppress(SandboxError):
                await self._preview.show(await relevant_files(message.text, self.parts.tool_env.files))

    async def before_request(self) -> None:
        events = reversed(self.parts.journal.state.events)
        last = next(it for it in events if isinstance(it, ToolFinished | ModelResponse | UserMessage))
        if self.parts.caller.abilities.is_small and isinstance(last, ToolFinished):
            with suppress(SandboxError):
                await self._follow_up(last)

    def withheld_tools(self) -> Collection[str]:
        state = self.parts.journal.state
        if not self.parts.caller.abilities.is_small:
            return ()
        return (
            self.parts.tool_env.registry.names if is_stuck(this_turn(state)) else withheld_tools(state.events)
        )

    async def before_tool(self, call: PreparedCall) -> str | None:
        """Applies the guardrails, except to a call that the user has approved."""
        is_judged = self.parts.caller.abilities.is_small and call.step.request is None
        return refusal(call, self._task()) if is_judged else None

    async def on_answer(self) -> str | None:
        """Objects to an answer that leaves the work undone. Each objection is made once in a turn."""
        can_write = self.settings.mode != "plan" and self.parts.tool_env.capabilities.write
        turn = this_turn(self.parts.journal.state)
        if not (self.parts.caller.abilities.is_small and can_write and should_change_files(turn)):
            return None
        if not has_changed_files(turn):
            objection = _NOT_DONE
        elif tests_failed(turn):
            objection = _TESTS_FAIL
        elif lacking := unfinished(turn):
            objection = f"{lacking} Do that now, or say why it is not needed."
        else:
            return None
        return None if any(isinstance(it, Note) and it.text == objection for it in turn) else objection

    def _task(self) -> str:
        turn = this_turn(self.parts.journal.state)
        return "\n".join(event.text for event in turn if isinstance(event, UserMessage))[:MAX_TASK]

    async def _follow_up(self, result: ToolFinished) -> None:
        tool_env, turn = self.parts.tool_env, this_turn(self.parts.journal.state)
        if result.details.get("exit_code"):
            await self._preview.show(await named_files(result.text[-MAX_TASK:], tool_env.files))
        elif result.tool == "read_file" and result.outcome == "ok":
            await self._preview.show(await imported_files(result.text, tool_env.files))
        if not has_changed_files(turn):
            return
        if problems := await unfinished_work(
            self._task(), turn, tool_env.files, has_check=bool(self.settings.check)
        ):
            text = tool_env.redactor.redact(" ".join(["Not finished:", *problems]))
            self.parts.inbox.notes.append(Note(topic=UNFINISHED, text=text))
