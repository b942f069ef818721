"""The session picker."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

from textual import work

from agent_tui.ui.blocks import Block, Markdown
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.search import latest_messages, search
from agent_tui_sessions.store import SessionInfo, Store

from .content import GAP, Prose, Span, spaced, user_message
from .picker import Item, Picker

PAUSE_SECONDS = 0.08  # after a key, before the whole text is searched
PREVIEW_MESSAGES = 6
PREVIEW_CHARACTERS = 1_500
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "m"))


class SessionPicker(Picker[SessionInfo]):
    """Picks a session to resume. Typing searches titles, ids and the full text."""

    def __init__(
        self, store: Store, project: str, sessions: list[SessionInfo], current: str = "", query: str = ""
    ) -> None:
        self._store = store
        self._project = project
        self._sessions = sessions
        self._current = current
        self._snippets: dict[str, str] = {}
        self._is_searching = False
        self._has_chosen = False  # while the search was still under way
        super().__init__(
            "Resume a session",
            [self._item(info) for info in sessions],
            index=next((index for index, info in enumerate(sessions) if info.id != current), 0),
            query=query,
            preview=self._describe,
            verb="resume",
            placeholder="Search titles and everything that was said",
        )

    def find(self, query: str) -> Sequence[Item[SessionInfo]]:
        """Matches titles and ids at once. Full-text matches are slower, and are added later."""
        self._is_searching = True
        self._has_chosen = False
        self._search(query)
        return self._matching(query)

    def action_choose(self) -> None:
        self._has_chosen = True
        if not self._is_searching:
            super().action_choose()

    @work(exclusive=True)
    async def _search(self, query: str) -> None:
        await asyncio.sleep(PAUSE_SECONDS)
        try:
            self._snippets = await asyncio.to_thread(self._snippets_for, query)
        except StoreError as error:
            self.notify(str(error), severity="error", markup=False)
        self._is_searching = False
        self.offer(self._matching(query))
        if self._has_chosen:
            self.action_choose()

    def _snippets_for(self, query: str) -> dict[str, str]:
        with closing(self._store.reopened()) as store:  # a slow search must not hold up the session
            return {hit.session.id: hit.snippet for hit in search(store, query, self._sessions)}

    def _matching(self, query: str) -> list[Item[SessionInfo]]:
        by_name = [item for item in self.items if item.matches(query) or item.value.id.startswith(query)]
        named = {item.value.id for item in by_name}
        return by_name + [item for item in self.items if item.value.id in self._snippets.keys() - named]

    def _item(self, info: SessionInfo) -> Item[SessionInfo]:
        fact: list[Span] = [("fork  ", "muted")] if info.parent_id else []
        if info.project != self._project:
            fact.append((f"in {one_line(Path(info.workspace).name, 20)}  ", "muted"))
        if info.id == self._current:
            fact.append(("open now  ", "primary"))
        elif info.status != "done":
            fact.append((f"{info.status.replace('_', ' ')}  ", "warning"))
        return Item(info, info.title or "(no title)", fact=[*fact, (f"{age(info.updated):>10}", "muted")])

    def _describe(self, info: SessionInfo) -> list[Block]:
        summary = [info.id, info.model, counted(info.steps, "step"), format_cost(info.cost_usd)]
        head: list[Block] = [Prose((" · ".join(filter(None, summary)), "muted"))]
        if snippet := self._snippets.get(info.id):
            head.append(Prose(" ".join(snippet.split()), marker=("found  ", "accent")))
        try:
            messages = latest_messages(self._store, info.id, PREVIEW_MESSAGES)
        except StoreError as error:
            return [*head, GAP, Prose((str(error), "error"))]
        blocks = [
            (user_message if isinstance(it, UserMessage) else Markdown)(_start(it.text)) for it in messages
        ]
        return spaced(head, *([block] for block in blocks))


def age(moment: float) -> str:
    seconds = time.time() - moment
    if seconds >= 30 * 86_400:
        return datetime.fromtimestamp(moment).strftime("%Y-%m-%d")
    return next((f"{seconds // size:.0f}{unit} ago" for size, unit in _UNITS if seconds >= size), "just now")


def _start(text: str) -> str:
    return text if len(text) <= PREVIEW_CHARACTERS else f"{text[:PREVIEW_CHARACTERS]}…"
