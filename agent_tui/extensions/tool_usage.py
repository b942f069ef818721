"""Uses past calls to rank the on-demand tools, and to warn the model of tools that keep failing."""

import logging
import re
import time
from collections.abc import Sequence
from itertools import accumulate

from agent_tui.core.extension import Extension, Parts
from agent_tui_sessions import tool_stats
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import Event, Note, Rewound, ToolFinished, UserMessage

SUGGESTION = "tools"  # the topics of our notes
WARNING = "unreliable"
MAX_LIST_CHARACTERS = 1000
_MOST_SUGGESTED = 5
_LIST_HEADING = "Tools for get_tool_schema, likeliest first: "


class ToolUsage(Extension):
    """Counts each call's outcome, suggests tools for a message, and warns of unreliable ones."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._registry = parts.tool_env.registry
        self._registry.reliability = lambda name: self._recent_results(name).merit
        self._reviewed: set[tuple[str, str]] = set()  # model and tool, with no call since
        self._called: set[str] = set()
        parts.journal.listeners.append(self._on_event)

    async def prompt_section(self) -> str:
        """Lists the on-demand tools. They are ranked only once, since the prompt must not change."""
        if self.parts.caller.abilities.is_small and not self._registry.has_added_tools:
            return ""  # it has no get_tool_schema
        turn = self.parts.journal.state.turn
        matches = self._registry.matching(turn.text if turn else "")
        known = {*matches, *self._registry.named}
        others = [name for name in self._registry.loadable if name not in known]
        ranked = matches + sorted(others, key=self._registry.reliability, reverse=True)
        if not ranked:
            return ""
        shown = _fitting(ranked)
        more = f", and {len(ranked) - len(shown)} more to search" if len(shown) < len(ranked) else ""
        return _LIST_HEADING + ", ".join(shown) + more

    async def on_message(self, message: UserMessage) -> None:
        """Names the tools that suit this message, if the model has not been told of them."""
        if not self._registry.has_added_tools:
            return
        best = self._registry.matching(message.text)[:_MOST_SUGGESTED]
        already_named = self._already_named() if best else set()
        if names := [name for name in best if name not in already_named]:
            self.parts.inbox.notes.append(Note(topic=SUGGESTION, text=_LIST_HEADING + ", ".join(names)))

    async def before_request(self) -> None:
        model = self.parts.caller.model
        available = {*self._registry.always, *self.parts.journal.state.declared, *self._called}
        for name in sorted(available):
            if (model, name) not in self._reviewed and self._registry.get(name):
                self._reviewed.add((model, name))
                self._warn_if_failing(name)

    def _warn_if_failing(self, name: str) -> None:
        recent = self._recent_results(name)
        opening = f"The tool {name} keeps failing"
        if not recent.keeps_failing or any(note.text.startswith(opening) for note in self._notes(WARNING)):
            return
        text = (
            f"{opening} in this project: {recent.failures} of its last {recent.calls} calls. "
            "Check your arguments against its schema and its errors, or reach the goal another way."
        )
        self.parts.inbox.notes.append(Note(topic=WARNING, text=text))

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):
            self._reviewed.clear()  # a warning may have been taken back
        elif isinstance(event, ToolFinished) and self._registry.get(event.tool):
            self._count(event)

    def _count(self, result: ToolFinished) -> None:
        journal = self.parts.journal
        step = journal.state.steps[result.step]
        try:
            tool_stats.count(journal.store, journal.info, step)
        except StoreError as error:
            # The other listeners must still hear of the result. The next append reports the fault.
            logging.getLogger(__name__).warning("A call was not counted: %s", error)
        self._called.add(result.tool)
        if tool_stats.has_failed(step):
            self._reviewed.discard((step.response.model, result.tool))

    def _recent_results(self, name: str) -> tool_stats.RecentResults:
        journal = self.parts.journal
        model = self.parts.caller.model
        return tool_stats.recent_results(journal.store, journal.info.project, model, name, time.time())

    def _already_named(self) -> set[str]:
        journal = self.parts.journal
        briefed = journal.state.briefed
        texts = [note.text for note in self._notes(SUGGESTION) + self.parts.inbox.notes]
        texts.append(journal.store.blob(briefed.prompt).decode() if briefed else "")
        lists = re.findall(f"{_LIST_HEADING}(.*)", "\n".join(texts))
        return {*", ".join(lists).split(", "), *self._registry.named, *journal.state.declared}

    def _notes(self, topic: str) -> list[Note]:
        events = self.parts.journal.state.events
        return [event for event in events if isinstance(event, Note) and event.topic == topic]


def _fitting(names: Sequence[str]) -> list[str]:
    """As many of the names as fit in `MAX_LIST_CHARACTERS`."""
    ends = accumulate(len(name) + 2 for name in names)
    return [name for name, end in zip(names, ends, strict=True) if end <= MAX_LIST_CHARACTERS]
