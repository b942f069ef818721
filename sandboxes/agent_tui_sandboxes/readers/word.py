"""The text of a DOCX file, in reading order.

It walks the XML, since python-docx's own `text` skips tracked insertions, form fields and text boxes.
"""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import docx
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from .convert import row_line

_PARAGRAPH, _TABLE, _ROW, _CELL, _TEXT = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:t"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
# Formatting, text that a tracked change has removed, and a second copy for older programs.
_SKIPPED = {
    *map(qn, ("w:pPr", "w:del", "w:moveFrom")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_MARGINS = ("header", "footer", "footnotes", "endnotes", "comments")
_MAX_COLUMNS = 63  # in Word


def lines(data: bytes) -> Iterator[str]:
    document = docx.Document(io.BytesIO(data))
    styles = {style.style_id: style.name or "" for style in document.styles}
    yield from _blocks(document.element.body, styles)
    for link in document.part.rels.values():
        kind = link.reltype.rpartition("/")[2]
        if kind in _MARGINS and (text := "\n".join(_blocks(parse_xml(link.target_part.blob), styles))):
            yield f"[{kind.capitalize()}]\n{text}"


def _blocks(parent: Any, styles: Mapping[str, str]) -> Iterator[str]:
    for block in _nearest(parent, _PARAGRAPH, _TABLE):
        if block.tag == _TABLE:
            yield from (row_line(_cells(row, styles)) for row in _nearest(block, _ROW))
        elif text := _text(block).strip():
            yield _prefix(block, styles) + text


def _cells(row: Any, styles: Mapping[str, str]) -> Iterator[str]:
    for cell in _nearest(row, _CELL):
        yield "\n".join(_blocks(cell, styles))
        yield from [""] * (min(cell.grid_span, _MAX_COLUMNS) - 1)


def _text(paragraph: Any) -> str:
    pieces = []
    for element in _nearest(paragraph, _PARAGRAPH, _TEXT, qn("m:t"), *_CHARACTERS):
        if element.tag == _PARAGRAPH:  # in a text box
            pieces.append(f"\n{_text(element)}\n")
        else:
            pieces.append(_CHARACTERS.get(element.tag) or element.text or "")
    return "".join(pieces)


def _prefix(paragraph: Any, styles: Mapping[str, str]) -> str:
    style = styles.get(paragraph.style, "")
    if heading := re.fullmatch(r"Heading (\d)|Title", style):
        return "#" * int(heading[1] or 1) + " "
    is_item = style.startswith(("List Bullet", "List Number")) or paragraph.xpath("w:pPr/w:numPr")
    return "- " if is_item else ""


def _nearest(parent: Any, *tags: str) -> Iterator[Any]:
    """The descendants with these tags, whatever wraps them, but not those inside one another."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _SKIPPED:
            yield from _nearest(child, *tags)
