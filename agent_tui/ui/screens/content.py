"""Blocks for dialogs and reports. Their text is never read as markup."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from agent_tui.ui.blocks import ROWS_PER_BLOCK, Block, Code, diff_blocks
from agent_tui.ui.diff import parse_diff
from agent_tui.ui.lines import clip, indent, spread, wrap
from agent_tui.ui.themes import Palette
from agent_tui.util.text import plain, visible

Span = str | tuple[str, str]  # text, and "bold" or the name of one of the palette's styles


def styled(spans: Sequence[Span], palette: Palette) -> Text:
    text = Text()
    for span in spans:
        words, role = (span, "") if isinstance(span, str) else span
        text.append(visible(words), Style(bold=True) if role == "bold" else getattr(palette, role, None))
    return text


class Prose(Block):
    """Styled text that wraps between words, indented after its marker."""

    def __init__(self, *spans: Span, marker: Span = "") -> None:
        self._spans = spans
        self._marker = marker

    def draw(self, width: int, palette: Palette) -> list[Text]:
        marker = styled([self._marker], palette)
        return indent(wrap(styled(self._spans, palette), width - marker.cell_len), marker)


GAP = Prose("")


class Heading(Block):
    """A bold title, a rule, and an optional fact at the right edge."""

    def __init__(self, title: Span, fact: str = "") -> None:
        self._title = title
        self._fact = fact

    def draw(self, width: int, palette: Palette) -> list[Text]:
        title = styled([self._title], palette)
        title.stylize(Style(bold=True))
        fact = styled([(self._fact, "muted")], palette)
        rule = "─" * (width - title.cell_len - fact.cell_len - 1 - bool(fact))
        return [spread(Text.assemble(title, (f" {rule}" if rule else "", palette.faint)), fact, width)]


class Columns(Block):
    """A table without lines. The columns in `figures` are right-aligned, and the last one wraps."""

    def __init__(self, rows: Sequence[Sequence[Span]], figures: Sequence[int] = ()) -> None:
        self._rows = rows
        self._figures = figures

    def draw(self, width: int, palette: Palette) -> list[Text]:
        rows = [[styled([cell], palette) for cell in row] for row in self._rows]
        widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = [self._fit(cell, index, min(widths[index], width // 2)) for index, cell in enumerate(row)]
            lead = Text.assemble(*(cell + "  " for cell in cells[:-1]))
            last = cells[-1] if len(row) - 1 in self._figures else row[-1]
            lines += indent(wrap(last, max(width - lead.cell_len, 8)), lead)
        return [clip(line, width) for line in lines]

    def _fit(self, cell: Text, index: int, width: int) -> Text:
        cell = clip(cell, width) if cell else cell.copy()
        cell.align("right" if index in self._figures else "left", width)
        return cell


def facts(*pairs: tuple[str, Span]) -> Columns:
    """Names and values, leaving out the empty ones."""
    return Columns([[(name, "muted"), value] for name, value in pairs if value])


def verbatim(text: str, language: str = "", prefix: str = "") -> list[Block]:
    """Splits text into blocks of code, so that only the visible part of a huge one is drawn."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    starts = range(0, len(lines), ROWS_PER_BLOCK)
    return [Code("\n".join(lines[at : at + ROWS_PER_BLOCK]), language, prefix) for at in starts]


def user_message(text: str) -> Prose:
    """What the user wrote, marked as in the chat."""
    return Prose((plain(text), "bold"), marker=("› ", "primary"))


def diff(text: str) -> list[Block]:
    """Each file's changes under its name."""
    rows = parse_diff(text)
    starts = [index for index, row in enumerate(rows) if row.kind == "file" or index == 0]
    pieces = [diff_blocks(rows[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=False)]
    return spaced(*pieces)


def section(title: Span, body: Sequence[Block], fact: str = "") -> list[Block]:
    return [Heading(title, fact), *body] if body else []


def spaced(*parts: Sequence[Block]) -> list[Block]:
    """The parts that are not empty, with a blank line between them."""
    return [block for part in parts if part for block in (GAP, *part)][1:]


class Report(Block):
    """Several blocks as one, for a command's answer in the chat."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks

    def draw(self, width: int, palette: Palette) -> list[Text]:
        return [line for block in self._blocks for line in block.lines(width, palette)]
