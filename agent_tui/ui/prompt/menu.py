"""The list above the prompt: commands, files, or earlier messages that match a search."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.content import Content
from textual.widget import Widget

from agent_tui.util.text import one_line

from .draft import Draft

ROWS = 7
MAX_MATCHES = 100


@dataclass(frozen=True)
class Suggestion:
    """One row of the menu."""

    value: str
    detail: str = ""
    inserted: str = ""  # what choosing it puts into the text, where that is not made from `value`


class Menu(Widget):
    """Shows suggestions, with a cursor and the matched characters in bold."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.suggestions: Sequence[Suggestion] = ()
        self.index = 0
        self._typed = ""
        self.display = False

    @property
    def chosen(self) -> Suggestion | None:
        return self.suggestions[self.index] if self.suggestions else None

    def offer(self, suggestions: Sequence[Suggestion], typed: str = "") -> None:
        if suggestions != self.suggestions or typed != self._typed:
            self.suggestions = suggestions
            self.index = 0
            self._typed = typed
            self.display = bool(suggestions)
            self.styles.height = min(len(suggestions), ROWS)
            self.refresh()

    def move(self, by: int) -> None:
        if self.suggestions:
            self.index = (self.index + by) % len(self.suggestions)
            self.refresh()

    def render(self) -> Content:
        first = max(0, min(self.index - ROWS // 2, len(self.suggestions) - ROWS))
        rows = range(first, min(first + ROWS, len(self.suggestions)))
        return Content("\n").join(self._row(index) for index in rows)

    def _row(self, index: int) -> Content:
        suggestion = self.suggestions[index]
        label = Content(one_line(suggestion.value, 400))
        for position in _matched(label.plain.lower(), self._typed.lower()):
            label = label.stylize("bold", position, position + 1)
        if suggestion.detail:
            label = label.pad_right(max(14 - label.cell_length, 1))
        marker = "  "
        if index == self.index:
            marker = "▸ "
            label = label.stylize("$primary")
        row = Content.assemble((marker, "$primary"), label, (suggestion.detail, "$text-muted"))
        return row.truncate(self.size.width, ellipsis=True)


def _matched(text: str, typed: str) -> list[int]:
    """The positions of the typed characters in the text, preferring an unbroken match near the end."""
    if (start := text.rfind(typed)) >= 0:
        return list(range(start, start + len(typed)))
    positions = [len(text)]
    for character in reversed(typed):
        positions.append(text.rfind(character, 0, positions[-1]))
        if positions[-1] < 0:
            return []
    return positions[1:]


class HistorySearch:
    """A search of the prompt's history. `set_aside` is the draft that it interrupted."""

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
