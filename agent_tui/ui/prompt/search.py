"""Searching the history: the field holds the query while the menu shows what matches."""

from collections.abc import Sequence

from .draft import Draft
from .menu import Menu, Suggestion

MAX_MATCHES = 100


class HistorySearch:
    def __init__(self, entries: Sequence[Draft], menu: Menu, set_aside: Draft) -> None:
        self.set_aside = set_aside
        self._entries = [(entry, entry.expanded.lower()) for entry in reversed(entries)]
        self._menu = menu
        self._matches: list[Draft] = []

    @property
    def chosen(self) -> Draft:
        return self._matches[self._menu.index].copy() if self._matches else self.set_aside

    def update(self, query: str) -> None:
        words = query.lower().split()
        matches = [entry for entry, text in self._entries if all(word in text for word in words)]
        self._matches = matches[:MAX_MATCHES]
        self._menu.offer([Suggestion(entry.text) for entry in self._matches], query)
