"""A few lines that are drawn to fit, and cost a layout only when their number changes."""

from rich.text import Text
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from agent_tui.ui.lines import CONSOLE
from agent_tui.ui.themes import Palette, palette_of


class Label(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Text] = []

    def draw(self, width: int, palette: Palette) -> list[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        lines = self.draw(self.size.width or self.app.size.width, palette_of(self.app.theme))
        before, self._lines = self._lines, lines
        if lines != before:
            self.refresh(layout=len(lines) != len(before))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width, palette_of(self.app.theme)))

    def render_line(self, y: int) -> Strip:
        base = self.visual_style.rich_style
        segments = Text.assemble(self._lines[y]).render(CONSOLE) if y < len(self._lines) else []
        return Strip(segments).apply_style(base).adjust_cell_length(self.size.width, base)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_show(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()
