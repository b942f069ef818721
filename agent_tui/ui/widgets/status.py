"""The status line."""

from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text

from agent_tui.ui.lines import clip
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line
from agent_tui.util.units import format_cost

from .label import Label

if TYPE_CHECKING:
    from agent_tui.core.engine import StatusLine

NEARLY_FULL = 0.8
# What gives way first on a narrow screen. The lack of a sandbox is never dropped.
_EXPENDABLE = ("branch", "effort", "sandbox", "context", "cost")


class Status(Label):
    def __init__(self, model: str = "") -> None:
        super().__init__()
        self.status: StatusLine | None = None
        self.link: tuple[str, bool] | None = None  # to a run on a service: its words, and whether it is up
        self._model = model  # until the session is open

    def draw(self, width: int, palette: Palette) -> list[Text]:
        if self.status is None:
            return [
                clip(
                    Text(" · ".join(filter(None, ["starting", one_line(self._model)])), palette.muted), width
                )
            ]
        parts = {name: part for name, part in _parts(self.status, palette).items() if part}
        if self.link:
            words, is_up = self.link
            style = palette.secondary if is_up else palette.error + Style(bold=True)
            parts = {"link": Text(one_line(words, 60), style), **parts}
        separator = Text.assemble((" · ", palette.faint))
        for name in _EXPENDABLE:
            if separator.join(parts.values()).cell_len > width:
                parts["model"] = Text(parts["model"].plain.rpartition("/")[2])
            if separator.join(parts.values()).cell_len > width:
                parts.pop(name, None)
        return [clip(separator.join(parts.values()), width)]


def _parts(status: "StatusLine", palette: Palette) -> dict[str, Text]:
    modes = {
        "plan": palette.secondary,
        "ask": palette.primary,
        "edit": palette.accent,
        "auto": palette.warning,
    }
    exposure = "no sandbox" if status.sandbox_kind == "none" else "unsandboxed"
    context = status.context or 0.0
    return {
        "mode": Text(status.mode, modes[status.mode] + Style(bold=True)),
        "sandbox": Text(one_line(status.sandbox) if status.isolated else "", palette.muted),
        "exposed": Text("" if status.isolated else exposure, palette.error + Style(bold=True)),
        "model": Text(one_line(status.model) or "no model"),
        "effort": Text(one_line(status.effort or ""), palette.muted),
        "context": Text(
            "" if status.context is None else f"context {context:.0%}",
            palette.warning if context >= NEARLY_FULL else palette.muted,
        ),
        "cost": Text(format_cost(status.cost_usd, status.estimated), palette.muted),
        "branch": Text(one_line(status.branch or "", 40), palette.muted),
    }
