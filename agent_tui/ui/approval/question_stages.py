"""The stages of answering the agent's question: pick a choice, write a reply, or skip it."""

from rich.style import Style
from rich.text import Text

from agent_tui.errors import UsageError
from agent_tui.ui.blocks import Block, Prose
from agent_tui.ui.keys import KeyMap
from agent_tui.ui.lines import fill, indent, wrap
from agent_tui.ui.themes import Palette
from agent_tui.util.text import visible
from agent_tui_sessions.events import ApprovalRequested
from agent_tui_sessions.records import Answer

from .stages import Hints, Stage, TextStage

_FOR_THE_PROMPT = (" ", "/", "!")  # a draft may start with these


class ChoiceRow(Block):
    def __init__(self, number: int | None, text: str, chosen: bool) -> None:
        self._number = number
        self._text = text
        self._chosen = chosen

    def draw(self, width: int, palette: Palette) -> list[Text]:
        label = f"{'▸' if self._chosen else ' '} {self._number or ' '} "
        text = Text(visible(self._text), Style() if self._number or self._chosen else palette.muted)
        lines = indent(wrap(text, width - len(label)), Text(label, palette.primary + Style(bold=True)))
        return [fill(line, width, palette.cursor) for line in lines] if self._chosen else lines


class QuestionStage(Stage):
    """No single key answers. A digit points at its choice, and other typing begins a reply."""

    takes_text = True

    def __init__(
        self, request: ApprovalRequested, keys: KeyMap, cursor: int | None = None, digit: str = ""
    ) -> None:
        super().__init__(request, keys)
        self._cursor = cursor
        self._digit = digit  # that moved the cursor, and may yet turn out to begin a reply
        self._skip = len(request.choices)  # the last row
        self.in_view = None if cursor is None else cursor + 1

    def blocks(self, width: int) -> list[Block]:
        rows = [ChoiceRow(at + 1, text, at == self._cursor) for at, text in enumerate(self.request.choices)]
        skip = ChoiceRow(None, "Skip, and let the agent decide", self._cursor == self._skip)
        return [Prose(self.request.text), *rows, skip]

    def hints(self) -> Hints:
        reply = ("type", "your own answer" if self.request.choices else "your answer")
        if self._cursor is not None:
            return [("enter", "Confirm"), ("↑↓", "Move"), reply, ("esc", "Back")]
        return [(f"1-{self._skip} ↓", "Choose"), reply] if self._skip > 1 else [reply, ("↓", "Choose")]

    def press(self, key: str) -> Stage | Answer | None:
        if self._cursor is None:
            if key == "enter" and not self.request.choices:
                return ReplyStage(self.request, self.keys)
            return QuestionStage(self.request, self.keys, 0) if key in ("down", "enter") else None
        if key in ("up", "down"):
            cursor = (self._cursor + (1 if key == "down" else -1)) % (self._skip + 1)
            return QuestionStage(self.request, self.keys, cursor)
        if key != "enter":
            return None
        if self._cursor == self._skip:
            return Answer(approved=False)
        return Answer(approved=True, reason=self.request.choices[self._cursor])

    def type(self, character: str) -> Stage | None:
        text = self._digit + character
        if text in _FOR_THE_PROMPT:
            return None
        if text in map(str, range(1, self._skip + 1)):
            return QuestionStage(self.request, self.keys, int(text) - 1, text)
        return ReplyStage(self.request, self.keys, text)


class ReplyStage(TextStage):
    def __init__(self, request: ApprovalRequested, keys: KeyMap, text: str = "") -> None:
        super().__init__(request, keys)
        self.text = text

    def blocks(self, width: int) -> list[Block]:
        return QuestionStage(self.request, self.keys).blocks(width)[:-1]

    def hints(self) -> Hints:
        return [("enter", "Answer"), *self.editing_hints()]

    def answer(self, text: str) -> Answer:
        if not text.strip():
            raise UsageError("Write an answer, or go back and skip the question.")
        return Answer(approved=True, reason=text.strip())
