"""The values in an XLSX workbook, sheet by sheet."""

import io
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]

from .convert import row_line

MAX_ROWS = 20_000  # of one sheet, so that a huge one leaves room for the next
MAX_COLUMNS = 500


def lines(data: bytes) -> Iterator[str]:
    # A workbook that a script wrote has formulas with no values, and openpyxl gives one or the other.
    values, formulas = (
        load_workbook(io.BytesIO(data), read_only=True, data_only=only, keep_links=False).worksheets
        for only in (True, False)
    )
    yield f"Sheets: {', '.join(sheet.title for sheet in values)}. A row is its number, then its cells from A."
    for sheet, as_typed in zip(values, formulas, strict=True):
        yield f"## Sheet {sheet.title}" + ("" if sheet.sheet_state == "visible" else " (hidden)")
        yield from _rows(sheet, as_typed)


def _rows(sheet: Any, as_typed: Any) -> Iterator[str]:
    # Some programs state a sheet's size wrongly.
    sheet.reset_dimensions()
    as_typed.reset_dimensions()
    shown = 0
    for number, (row, typed_row) in enumerate(zip(sheet.rows, as_typed.values, strict=True), 1):
        cells = [_cell(cell, typed) for cell, typed in zip(row, typed_row, strict=True)]
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        if shown == MAX_ROWS:
            yield f"[Only {MAX_ROWS:,} rows of a sheet are read. Use the shell for the rest.]"
            return
        shown += 1
        more = f" [{len(cells) - MAX_COLUMNS} more columns]" if len(cells) > MAX_COLUMNS else ""
        yield f"{number} {row_line(cells[:MAX_COLUMNS])}{more}"


def _cell(cell: Any, typed: Any) -> str:
    match cell.value:
        case None if cell.data_type == "str":  # a formula whose value is the empty text
            return ""
        case None:
            return typed if isinstance(typed, str) else getattr(typed, "text", None) or ""
        case bool():
            return str(cell.value).upper()
        case float():
            return f"{cell.value:.15g}"  # the digits that a spreadsheet keeps
        case datetime() if cell.value.time() == time():
            return str(cell.value.date())
    return str(cell.value)
