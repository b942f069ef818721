"""Steps through a session's model calls, showing exactly what the model was sent for each."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from agent_tui.core.context import Blobs
from agent_tui.ui.widgets.pager import START, Place
from agent_tui.util.units import format_tokens
from agent_tui_sessions.events import ModelResponse
from agent_tui_sessions.state import State

from ..step_labels import short_name
from .listing import Item, Listing
from .picker import ListDialog
from .requests import describe_call


class Replay(ListDialog[ModelResponse]):
    """Dismissed with the call that the user wants to fork before."""

    DEFAULT_CLASSES = "full"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "move(-1)"),
        Binding("right", "move(1)"),
        Binding("enter,space", "page(1)"),
        Binding("j", "line(1)"),
        Binding("k", "line(-1)"),
        Binding("t", "top"),
        Binding("f", "fork"),
        Binding("q", "answer(None)"),
    ]

    def __init__(self, state: State, blob: Blobs, seq: int | None = None) -> None:
        calls = [event for event in state.events if isinstance(event, ModelResponse)]
        index = next((index for index, call in enumerate(calls) if call.seq == seq), 0)
        super().__init__("What the model was sent", Listing([_item(call) for call in calls], index))
        self._state = state
        self._blob = blob
        self._shown: ModelResponse | None = None

    def body(self) -> ComposeResult:
        yield Container(self.listing, self.page, classes="split")

    def hints(self) -> list[tuple[str, str]]:
        return [
            ("↑↓", "call"),
            ("pgup/pgdn", "scroll"),
            ("t", "top"),
            ("f", "fork before it"),
            ("esc", "close"),
        ]

    def on_mount(self) -> None:
        self.on_listing_highlighted()

    def on_listing_highlighted(self) -> None:
        """Opens at what is new since the call before; the rest of the request is above."""
        item = self.listing.current
        if item and item.value is not self._shown:
            self._shown = item.value
            blocks, first_new = describe_call(self._state, item.value, self._blob)
            self.page.show(blocks)
            self.page.go_to(Place(first_new, 0))
            self.box.border_subtitle = f"call {self.listing.index + 1} of {len(self.listing.items)}"

    def action_choose(self) -> None:
        """A double click on a call only shows it."""

    def action_line(self, lines: int) -> None:
        self.page.move(lines)

    def action_top(self) -> None:
        self.page.go_to(START)

    def action_fork(self) -> None:
        self.action_answer(self._shown)


def _item(response: ModelResponse) -> Item[ModelResponse]:
    tools = ", ".join(f"{call.step} {short_name(call.name)}" for call in response.calls)
    usage = response.charge.usage
    tokens = f"{format_tokens(usage.input_tokens)}→{format_tokens(usage.output_tokens)}"
    return Item(response, tools or "answer", response.text, fact=[(tokens, "muted")])
