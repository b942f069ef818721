"""A screen that asks for one line of text."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.widgets import Static

from agent_tui.errors import UsageError
from agent_tui.ui.blocks import Block

from .content import GAP, Prose
from .dialog import Dialog, Field, Page

T = TypeVar("T")


class Entry(Dialog[T]):
    """`accept` turns the text into the answer. If it raises UsageError, that is shown and the text stays."""

    def __init__(
        self,
        title: str,
        explanation: Sequence[Block],
        accept: Callable[[str], Awaitable[T]],
        *,
        value: str = "",
        placeholder: str = "",
        secret: bool = False,
    ) -> None:
        super().__init__(title, Page(explanation, reserve=2))
        self._explanation = explanation
        self._accept = accept
        self._field = Field(value, placeholder, password=secret)

    def body(self) -> ComposeResult:
        yield self.page
        yield HorizontalGroup(Static("› ", classes="marker"), self._field, classes="field")

    def hints(self) -> list[tuple[str, str]]:
        return [("enter", "go on"), ("esc", "back")]

    def on_input_submitted(self, event: Field.Submitted) -> None:
        if event.value.strip():
            self.run_worker(self._check(event.value.strip()), exclusive=True)

    async def _check(self, text: str) -> None:
        self._remark(Prose(("Checking…", "muted")))
        try:
            self.action_answer(await self._accept(text))
        except UsageError as error:
            self._remark(Prose((str(error), "error"), marker=("✗ ", "error")))

    def _remark(self, remark: Block) -> None:
        self.page.show([*self._explanation, GAP, remark])
        self.page.refresh(layout=True)
