"""Renders a model's Markdown as it streams, without dropping any of its text."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise, zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from rich.style import Style
from rich.text import Text

from agent_tui.util.text import plain

from .highlight import highlight, highlight_line
from .lines import fill, fold, indent, wrap
from .themes import Palette

MAX_NESTING = 20  # the parser drops whatever lies deeper
MIN_COLUMN = 8
BOLD = Style(bold=True)
_EMPHASIS = {"strong": BOLD, "em": Style(italic=True), "s": Style(strike=True)}


@cache
def _parser() -> MarkdownIt:
    # HTML and link definitions would vanish from the screen, and an entity can spell a control character.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING})
    return parser.enable(["table", "strikethrough"]).disable(["reference", "entity", "autolink"])


class Document:
    """Markdown that may still grow. Only its unfinished block is parsed and drawn again."""

    def __init__(self, text: str = "", margin: int = 0) -> None:
        self._margin = margin
        self._settled: list[str] = []
        self._tail = text

    def append(self, text: str) -> None:
        self._tail += text

    def lines(self, width: int, palette: Palette, streaming: bool = False) -> list[Text]:
        # A line that is still arriving may yet turn out to belong to the block before it.
        whole_lines, newline, partial = self._tail.rpartition("\n")
        *settled, last = _split(whole_lines + newline)
        self._settled += settled
        self._tail = last + partial
        lines = [
            line for source in self._settled for line in _draw_settled(source, width, self._margin, palette)
        ]
        lines += _Renderer(self._tail, palette, streaming).draw(width, self._margin)
        while lines and not lines[-1]:
            lines.pop()
        return lines


@lru_cache(maxsize=4)
def _split(text: str) -> tuple[str, ...]:
    """The source of each top-level block or list item."""
    starts = {
        token.map[0]
        for token in _parser().parse(plain(text))
        if token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open"))
    }
    lines = re.split("(?<=\n)", text)
    cuts = [0, *sorted(starts)[1:], len(lines)]
    return tuple("".join(lines[start:end]) for start, end in pairwise(cuts))


@lru_cache(maxsize=4096)
def _draw_settled(source: str, width: int, margin: int, palette: Palette) -> list[Text]:
    lines = _Renderer(source, palette).draw(width, margin)
    return [*lines, Text()] if re.search(r"\n\s*\n\Z", source) else lines


@lru_cache(maxsize=4096)
def _draw_code_line(line: str, language: str, width: int, palette: Palette) -> list[Text]:
    return _on_surface(highlight_line(line, language, palette), width, palette)


def _on_surface(line: Text, width: int, palette: Palette) -> list[Text]:
    return [fill(Text.assemble(" ", part), width, palette.surface) for part in fold(line, width - 2)]


class _Renderer:
    """Draws a piece of Markdown source as lines."""

    def __init__(self, source: str, palette: Palette, streaming: bool = False) -> None:
        self.source = plain(source)
        self.source_lines = self.source.split("\n")
        self.palette = palette
        self.streaming = streaming

    def draw(self, width: int, margin: int) -> list[Text]:
        return indent(self._document(width - margin), Text(" " * margin))

    def _document(self, width: int) -> list[Text]:
        tokens = _parser().parse(self.source)
        if any(token.level >= MAX_NESTING - 1 for token in tokens):
            return wrap(Text(self.source.strip("\n")), width)
        return self._blocks(Node(tokens).children, width)

    def _blocks(self, nodes: Sequence[Node], width: int) -> list[Text]:
        lines: list[Text] = []
        for node in nodes:
            if lines and node.map and not self.source_lines[node.map[0] - 1].strip(" >"):
                lines.append(Text())
            lines += self._block(node, width)
        return lines

    def _block(self, node: Node, width: int) -> list[Text]:
        match node.type:
            case "heading":
                style = BOLD + self.palette.primary if node.tag in ("h1", "h2") else BOLD
                return wrap(Text.assemble(self._inline(node), style=style), width)
            case "bullet_list" | "ordered_list":
                return self._blocks(node.children, width)
            case "list_item":
                marker = Text(f"{node.info}{node.markup} " if node.info else "• ", self.palette.muted)
                return self._nested(node, width, marker, None)
            case "blockquote":
                bar = Text("▎ ", self.palette.faint)
                return self._nested(node, width, bar, bar)
            case "fence" | "code_block":
                return self._code(node, width)
            case "table":
                return self._table(node, width)
            case "hr":
                return [Text("─" * width, self.palette.faint)]
        return wrap(self._inline(node), width)

    def _nested(self, node: Node, width: int, first: Text, rest: Text | None) -> list[Text]:
        if width - first.cell_len < MIN_COLUMN:
            return [*wrap(first, width), *self._blocks(node.children, width)]
        return indent(self._blocks(node.children, width - first.cell_len) or [Text()], first, rest)

    def _code(self, node: Node, width: int) -> list[Text]:
        info = node.info.strip()
        language = info.partition(" ")[0]
        code = node.content.removesuffix("\n")
        lines = _on_surface(Text(info, self.palette.muted), width, self.palette) if info else []
        if self.streaming:
            for source in code.split("\n"):
                lines += _draw_code_line(source, language, width, self.palette)
            return lines
        for line in highlight(code, language, self.palette):
            lines += _on_surface(line, width, self.palette)
        return lines

    def _table(self, node: Node, width: int) -> list[Text]:
        rows = [
            [self._inline(cell) for cell in row.children] for part in node.children for row in part.children
        ]
        source = self.source_lines[slice(*node.map or (0, 0))]
        # The parser drops the cells that a row has too many of, as when code holds a bar.
        if any(len(re.split(r"(?<!\\)\|", line.strip(" >").strip("|"))) > len(rows[0]) for line in source):
            return wrap(Text("\n".join(source)), width)
        for cell in rows[0]:
            cell.stylize(BOLD)
        widths = _column_widths(rows, width)
        if widths is None:
            return _as_records(rows, width)
        aligns = [str(cell.attrs.get("style", "")) for cell in node.children[0].children[0].children]
        head, *body = (_table_row(row, widths, aligns) for row in rows)
        rule = Text("  ".join("─" * column for column in widths), self.palette.faint)
        return [*head, rule, *(line for row in body for line in row)]

    def _inline(self, parent: Node) -> Text:
        text = Text()
        for node in parent.children:
            text.append_text(self._span(node))
        return text

    def _span(self, node: Node) -> Text:
        match node.type:
            case "text" | "text_special":
                return Text(node.content)
            case "softbreak" | "hardbreak":
                return Text("\n")
            case "code_inline":
                return Text(node.content, self.palette.secondary)
            case "link" | "image":
                return self._link(node)
        text = self._inline(node)
        if node.type in _EMPHASIS and self._is_literal(node, text.plain):
            return Text.assemble(node.markup, text, node.markup)
        text.stylize(_EMPHASIS.get(node.type, Style()))
        return text

    def _is_literal(self, node: Node, inner: str) -> bool:
        """Whether to keep the marks: `__init__`, `2*3*4` and `src/*/*.py` are rarely emphasis."""
        if node.markup == "__":
            return True
        marked = re.escape(node.markup + inner + node.markup)
        return "*" in node.markup and bool(re.search(rf"[0-9A-Za-z/]{marked}[0-9A-Za-z/.]", self.source))

    def _link(self, node: Node) -> Text:
        """Shows the address as text. A terminal hyperlink could hide where it leads."""
        label = self._inline(node)
        address = str(node.attrs.get("href") or node.attrs.get("src") or "")
        target = f"{address} {node.attrs.get('title', '')}".strip()
        label.stylize(self.palette.primary + Style(underline=True))
        return label if target == label.plain else Text.assemble(label, (f" ({target})", self.palette.muted))


def _column_widths(rows: list[list[Text]], width: int) -> list[int] | None:
    """Narrows the widest columns until the table fits; None if that leaves them too narrow to read."""
    widths = [min(width, max(2, *(cell.cell_len for cell in column))) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > width:
        if max(widths) <= MIN_COLUMN:
            return None
        widths[widths.index(max(widths))] -= 1
    return widths


def _table_row(cells: list[Text], widths: list[int], aligns: list[str]) -> list[Text]:
    columns = [wrap(cell, column) for cell, column in zip(cells, widths, strict=True)]
    lines = []
    for parts in zip_longest(*columns, fillvalue=Text()):
        padded = [part.copy() for part in parts]
        for part, column, align in zip(padded, widths, aligns, strict=True):
            part.align("right" if align.endswith("right") else "left", column)
        lines.append(Text("  ").join(padded))
    return lines


def _as_records(rows: list[list[Text]], width: int) -> list[Text]:
    """A table that is too wide, as `heading: cell` lines."""
    head, *body = rows
    lines: list[Text] = []
    for row in body or [[Text() for _ in head]]:
        for name, cell in zip(head, row, strict=True):
            lines += wrap(Text.assemble(name, ": ", cell), width)
        lines.append(Text())
    return lines[:-1]
