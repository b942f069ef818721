"""What the model is told besides the conversation: its prompt and tools, and what has changed around it."""

import asyncio
import json
from datetime import date

from agent_tui.config.settings import Settings
from agent_tui.models.dialects.families import extra_tools
from agent_tui.util.text import one_line
from agent_tui_sessions.events import Briefed, Note
from agent_tui_sessions.journal import Journal

from . import prompt, small_prompt
from .changes.drifting import drift
from .model_calls import Caller
from .token_counts import Context
from .tool_environment import Workbench
from .working_memory import last_note

_MOST_FILES = 30


class Briefing:
    def __init__(
        self, settings: Settings, journal: Journal, bench: Workbench, context: Context, caller: Caller
    ) -> None:
        self._settings = settings
        self._journal = journal
        self._bench = bench
        self._context = context
        self._caller = caller
        self._told_mode = prompt.PLAN_MODE_OVER

    async def open_turn(self) -> None:
        self._told_mode = last_note(self._journal.state, "mode") or prompt.PLAN_MODE_OVER
        if not self._context.view.system.startswith(self._standing_part()):
            await self._write_prompt()
        self._tell_date()
        await self._tell_drift()

    async def after_compaction(self) -> None:
        """A summary has cost the provider's cache anyway, so the prompt is brought up to date."""
        summary, briefed = self._context.view.summary, self._journal.state.briefed
        if summary and briefed and summary.seq > briefed.seq:
            await self._write_prompt()

    def _standing_part(self) -> str:
        conduct = small_prompt.CONDUCT if self._caller.abilities.is_small else prompt.CONDUCT
        return prompt.standing_part(self._bench.workspace, self._bench.sandbox, conduct)

    async def _write_prompt(self) -> None:
        sections = await asyncio.gather(
            prompt.opening_part(self._bench.workspace),
            *(extension.prompt_section() for extension in self._bench.extensions),
        )
        self._brief(self._standing_part() + self._bench.redactor.redact("\n\n".join(filter(None, sections))))

    def before_call(self) -> None:
        if self._schemas() != self._context.view.tools:
            self._brief(self._context.view.system)
        # A sub-agent is told by its role what to answer with.
        if self._journal.info.kind == "main" and self._told_mode != self._mode_note():
            self._told_mode = self._mode_note()
            self._journal.append(Note(topic="mode", text=self._told_mode))

    def _mode_note(self) -> str:
        if self._settings.mode != "plan":
            return prompt.PLAN_MODE_OVER
        can_propose = any(tool["name"] == "propose_plan" for tool in self._context.view.tools)
        return prompt.PLAN_BY_TOOL if can_propose else prompt.PLAN_AS_ANSWER

    def _schemas(self) -> list[dict[str, object]]:
        wanted = [name for extension in self._bench.extensions for name in extension.declared_tools()]
        if self._caller.abilities.is_small:
            return small_prompt.tool_schemas(self._bench.registry, [*self._journal.state.declared, *wanted])
        trained_on = extra_tools(self._caller.model)
        return self._bench.registry.schemas([*trained_on, *self._journal.state.declared, *wanted])

    def _brief(self, system: str) -> None:
        prompt_hash = self._journal.put_blob(system.encode(errors="replace"))
        tools_hash = self._journal.put_blob(json.dumps(self._schemas()).encode())
        self._journal.append(Briefed(prompt=prompt_hash, tools=tools_hash))

    def _tell_date(self) -> None:
        """The prompt has the date on which it was written, and sessions go on days later."""
        briefed = self._journal.state.briefed
        text = f"Today is {date.today()}."
        if (
            briefed
            and date.fromtimestamp(briefed.at) < date.today()
            and last_note(self._journal.state, "date") != text
        ):
            self._journal.append(Note(topic="date", text=text))

    async def _tell_drift(self) -> None:
        paths = await drift(self._journal, self._bench.checkpoints)
        if not paths:
            return
        names = ", ".join(one_line(path) for path in paths[:_MOST_FILES])
        more = f", and {len(paths) - _MOST_FILES} more" if len(paths) > _MOST_FILES else ""
        text = (
            f"These files changed since you last worked here; read them again before relying on them: {names}"
        )
        self._journal.append(Note(topic="drift", text=text + more))
