"""Completes slash commands, `@` file names and symbols in the prompt."""

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Literal

from textual.worker import Worker

from agent_tui.util.text import one_line, visible
from agent_tui_sandboxes.files.lookalikes import fold_name
from agent_tui_sandboxes.workspace import Workspace

from . import syntax
from .editor import Editor
from .menu import Menu, Suggestion

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine

MAX_FILES = 200_000
MAX_SECONDS = 5.0  # for listing a folder as large as a whole home
FRESH_SECONDS = 5.0
CurrentEngine = Callable[[], "Engine | None"]
MAX_OFFERED = 8
_SHORTEST = 2
MAX_FILES_OFFERED = 30


class FileIndex:
    """A searchable list of the workspace's paths. Blocking: call its methods from a thread."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._entries: list[tuple[str, str, str]] | None = None  # path, then it and its name in lower case
        self._listed_at = 0.0

    def refresh(self) -> None:
        """Lists the files again, unless that was done a moment ago. Searches use the old list meanwhile."""
        with self._lock:
            if self._entries is None or time.monotonic() - self._listed_at > FRESH_SECONDS:
                self._entries = _entries(islice(_files(self._workspace), MAX_FILES))
                self._listed_at = time.monotonic()

    def search(self, query: str, limit: int) -> list[str]:
        """The paths that match the query: better kinds of match first, then shallower and shorter paths."""
        if self._entries is None:
            self.refresh()
        entries = self._entries or []
        query = fold_name(query).lower().removeprefix("./")
        in_order = _in_order(query)
        kinds = chain(
            (path for path, _, name in entries if name.startswith(query)),
            (path for path, lower, _ in entries if lower.startswith(query)),
            (path for path, _, name in entries if query in name),
            (path for path, lower, _ in entries if query in lower),
            (path for path, _, name in entries if in_order(name)),
            (path for path, lower, _ in entries if in_order(lower)),
        )
        found: dict[str, None] = {}
        for path in kinds:
            if not (path.endswith("/") and path.lower() == query):
                found[path] = None
            if len(found) == limit:
                break
        return list(found)


def _in_order(query: str) -> Callable[[str], object]:
    """A test for whether a text has the query's characters in order. It does not backtrack."""
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match


def _entries(files: Iterable[str]) -> list[tuple[str, str, str]]:
    paths: set[str] = set()
    for path in files:
        # A name with control characters could not be typed back, and must not reach the terminal.
        if not path.isprintable() and (visible(path) != path or "\n" in path):
            continue
        while path.strip("/") and path not in paths:
            paths.add(path)
            path = path.rstrip("/").rpartition("/")[0] + "/"
    ranked = sorted((path.startswith("."), path.count("/", 0, -1), len(path), path) for path in paths)
    folded = ((path, fold_name(path).lower()) for *_, path in ranked)
    return [(path, lower, lower.rstrip("/").rpartition("/")[2]) for path, lower in folded]


def _files(workspace: Workspace) -> Iterator[str]:
    from agent_tui_sandboxes.files.walk import Walk

    inside = os.path.join(workspace.root, "")
    deadline = time.monotonic() + MAX_SECONDS
    for root in workspace.roots:
        for path in Walk(workspace, root, check_time=lambda: None).paths():
            if time.monotonic() > deadline:
                return
            yield path.removeprefix(inside)


async def symbols_for(typed: str, engine: "Engine | None") -> list[Suggestion]:
    """Matching definitions. Choosing one inserts its name and location, and attaches no file."""
    if engine is None or len(typed) < _SHORTEST or "/" in typed:
        return []
    from agent_tui.extensions.code.extension import CodeExtension

    suggestions = []
    for found in await engine.extension(CodeExtension).complete_symbol(typed, MAX_OFFERED):
        name = one_line(found.symbol.full_name)
        place = one_line(f"{found.path}:{found.symbol.line}", 1000)
        suggestions.append(Suggestion(name, f"{found.symbol.kind}  {place}", f"`{name}` ({place}) "))
    return suggestions


@dataclass(frozen=True)
class Word:
    """The command or mention that is being completed."""

    kind: Literal["command", "file"]
    text: str
    length: int  # with its / or @, and any quote


class Completion:
    """Fills the menu for the text at the cursor, and inserts the user's choice."""

    def __init__(
        self,
        editor: Editor,
        menu: Menu,
        workspace: Workspace | None,
        commands: Mapping[str, str],
        engine: CurrentEngine,
    ) -> None:
        self._engine = engine
        self._editor = editor
        self._menu = menu
        self._workspace = workspace
        self._commands = commands
        self._index = FileIndex(workspace) if workspace else None
        self.word: Word | None = None
        self._offered_for: Word | None = None
        self._dismissed: Word | None = None
        self._search: Worker[None] | None = None

    @property
    def wants_enter(self) -> bool:
        """Whether Enter completes instead of sending. Not if the menu is out of date or the name is whole."""
        if self.word is None or self.word != self._offered_for or self._menu.chosen is None:
            return False
        if self._menu.index:
            return True
        if self.word.kind == "command":
            return self._menu.chosen.value.startswith(f"/{self.word.text}")
        return not (self._workspace and syntax.locate(self.word.text, self._workspace))

    @property
    def _files(self) -> FileIndex:
        assert self._index, "without a workspace, no word is a file's"
        return self._index

    def update(self) -> None:
        word = self._word_at_cursor()
        if word == self._dismissed:
            word = None
        else:
            self._dismissed = None
        if word == self.word:
            return
        is_new = self.word is None
        self.word = word
        if word and word.kind == "file":
            self._look_for_files(is_new)
        else:
            self._offer(word, self._matching_commands(word.text) if word else [])

    def dismiss(self) -> None:
        """Closes the list until the word at the cursor changes."""
        self._dismissed = self._word_at_cursor()
        self.word = None
        self._offer(None, [])

    async def accept(self) -> None:
        if self.word and self.word != self._offered_for:
            await self._offer_files(self.word)
        if self.word and (chosen := self._menu.chosen):
            text = f"{chosen.value} " if self.word.kind == "command" else syntax.format_mention(chosen.value)
            self._editor.type(chosen.inserted or text, erasing=self.word.length)
            self.update()

    def _word_at_cursor(self) -> Word | None:
        before = self._editor.before_cursor
        text = self._editor.text
        if text.startswith("!") or not self._editor.selection.is_empty:
            return None
        if text == before and text.startswith("/") and " " not in text:
            return Word("command", text[1:].lower(), len(text))
        if self._workspace and (mention := syntax.mention_at_cursor(before)):
            return Word("file", mention[1], len(before) - mention[0])
        return None

    def _matching_commands(self, typed: str) -> list[Suggestion]:
        names = [name for name in self._commands if typed in name]
        names.sort(key=lambda name: (name != typed, not name.startswith(typed)))
        return [Suggestion(f"/{name}", self._commands[name]) for name in names]

    def _look_for_files(self, is_new: bool) -> None:
        """Searches for matching files in the background, one search at a time however fast the typing."""

        async def catch_up() -> None:
            while self.word and self.word != self._offered_for:
                await self._offer_files(self.word)

        async def relist() -> None:
            await asyncio.to_thread(self._files.refresh)
            if self.word and self.word.kind == "file" and not self._menu.index:
                await self._offer_files(self.word)

        if is_new:
            self._menu.run_worker(relist(), group="files")
        if self._search is None or self._search.is_finished:
            self._search = self._menu.run_worker(catch_up(), group="files")

    async def _offer_files(self, word: Word) -> None:
        paths = await asyncio.to_thread(self._files.search, word.text, MAX_FILES_OFFERED)
        symbols = await symbols_for(word.text, self._engine())
        # Definitions come after the paths that hold the typed text in one piece, and before looser matches.
        close = [Suggestion(path) for path in paths if word.text.lower() in path.lower()]
        loose = [Suggestion(path) for path in paths if word.text.lower() not in path.lower()]
        if word == self.word:
            self._offer(word, [*close, *symbols, *loose] if symbols else [Suggestion(path) for path in paths])

    def _offer(self, word: Word | None, suggestions: list[Suggestion]) -> None:
        self._offered_for = word
        self._menu.offer(suggestions, word.text if word else "")
