"""Steps through a session's model calls, showing exactly what the model was sent and what it replied."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from agent_tui.core.context import Blobs, View
from agent_tui.models.protocol import Message
from agent_tui.ui.blocks import Block
from agent_tui.ui.widgets.pager import START, Position
from agent_tui.util.units import counted, format_tokens
from agent_tui_sessions.events import ModelResponse
from agent_tui_sessions.records import ToolCall
from agent_tui_sessions.state import State, branch

from ..step_labels import short_name
from .content import GAP, Heading, Prose, spaced, verbatim
from .picker import Item, ListDialog, Listing

_ROLES = {"system": "accent", "user": "primary", "assistant": "secondary", "tool": "warning"}


def describe_call(state: State, response: ModelResponse, blob: Blobs) -> tuple[list[Block], int]:
    """A model call's request and reply, and the index of the first block that is new in it."""
    view = View.of(branch(state.log, response.seq - 1), blob)
    schemas = spaced(*map(_schema, view.tools))
    blocks = [Heading(("tools", "accent"), counted(len(view.tools), "schema")), *schemas, GAP]
    first_new = 0
    previous = ""
    for message in view.messages:
        if previous in ("system", "assistant"):
            first_new = len(blocks)
        blocks += [*_message(message), GAP]
        previous = message.role
    reply = _reply(response.reasoning, response.text, response.calls)
    return [*blocks, Heading(("the reply", "success"), response.model), *reply], first_new


def _schema(tool: Mapping[str, Any]) -> list[Block]:
    parameters = json.dumps(tool.get("parameters"), ensure_ascii=False)
    return [
        Prose((tool["name"], "bold"), f"  {tool.get('description')}"),
        *verbatim(parameters, "json", "  "),
    ]


def _message(message: Message) -> list[Block]:
    about = f"step {message.call.step} · {message.call.name}" if message.call else message.model
    images = [Prose((f"[{it.media_type}, {len(it.data):,} bytes]", "muted")) for it in message.images]
    body = verbatim(message.text) if message.call else _reply(message.reasoning, message.text, message.calls)
    heading = Heading((message.role, _ROLES[message.role]), about)
    return [heading, *body, *images]


def _reply(reasoning: str, text: str, calls: Sequence[ToolCall]) -> list[Block]:
    blocks: list[Block] = [Prose((reasoning, "muted"), marker=("reasoning  ", "accent"))] if reasoning else []
    blocks += [Prose(line) for line in text.split("\n")] if text else []
    for call in calls:
        blocks += [Prose((f"▸ {call.name}", "secondary")), *verbatim(call.arguments, "json")]
    return blocks


class Replay(ListDialog[ModelResponse]):
    """The `/replay` screen. It is dismissed with the call to fork before, if any."""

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
        """Shows the highlighted call, scrolled to what is new since the call before."""
        item = self.listing.current
        if item and item.value is not self._shown:
            self._shown = item.value
            blocks, first_new = describe_call(self._state, item.value, self._blob)
            self.page.show(blocks)
            self.page.go_to(Position(first_new, 0))
            self.box.border_subtitle = f"call {self.listing.index + 1} of {len(self.listing.items)}"

    def action_choose(self) -> None:
        """Does nothing, so that a double click on a call only shows it."""

    def action_top(self) -> None:
        self.page.go_to(START)

    def action_fork(self) -> None:
        self.action_answer(self._shown)


def _item(response: ModelResponse) -> Item[ModelResponse]:
    tools = ", ".join(f"{call.step} {short_name(call.name)}" for call in response.calls)
    usage = response.charge.usage
    tokens = f"{format_tokens(usage.input_tokens)}→{format_tokens(usage.output_tokens)}"
    return Item(response, tools or "answer", response.text, fact=[(tokens, "muted")])
