"""Reduces progress bars and other redrawn output to the last state of each line."""

import re
from bisect import bisect_right
from itertools import accumulate

# Up, down, left, next line, previous line, column, erase below and erase line.
CURSOR_CODE = r"\x1b\[\d{0,4}[ABDEFGJK]"
_MOVE = re.compile(rb"(\r(?!\n)|\x08|%b)" % CURSOR_CODE.encode())
_CODE = re.compile(CURSOR_CODE)
_LINE_START = re.compile(r"\x1b\[(?:[01]?G|2K|\d*[AF]|\d{3,}D)")
_STYLE = rb"\x1b\[[\d;]*[mK]"
_OVERWRITTEN = re.compile(rb"\r(?:[^\r\n\x1b]|%b)*+(?=\r(?:%b)*+[^\0-\x20])" % (_STYLE, _STYLE))
_MAX_ROWS_ABOVE = 500


def without_overwritten(data: bytes) -> bytes:
    """Drops the states of a line that a carriage return and further text replace."""
    return _OVERWRITTEN.sub(b"", data)


def for_live_view(text: str) -> str:
    """Turns cursor codes into carriage returns or drops them, for views that can only append."""
    return _CODE.sub("", _LINE_START.sub("\r", text)).replace("\x08", "")


class Screen:
    """Plays UTF-8 output as a terminal would, except that new text replaces all the rest of its line."""

    def __init__(self, output: bytes, start: int = 0) -> None:
        """Renders `output`, which begins at offset `start` of the command's whole output."""
        self._end = start + len(output)
        self._rows = [bytearray()]
        self._offsets = [start]  # where each row begins in the output
        self._row = self._column = self._rows_above = 0
        if _MOVE.search(output):
            self._play(output, start)
            self.data = b"\n".join(self._rows)
            self._positions = list(accumulate((len(row) + 1 for row in self._rows[:-1]), initial=0))
        else:
            self.data, self._positions = output, [0]

    def offset(self, position: int) -> int:
        """The offset in the raw output that corresponds to a position in `data`."""
        if position >= len(self.data):
            return self._end
        row = bisect_right(self._positions, position) - 1
        return min(self._offsets[row] + position - self._positions[row], self._end)

    def _play(self, output: bytes, offset: int) -> None:
        for index, piece in enumerate(_MOVE.split(output)):
            if index % 2:
                self._move(piece, offset)
            elif piece:
                self._write(piece, offset)
            offset += len(piece)
        while self._rows_above and not self._rows[0]:
            del self._rows[0], self._offsets[0]
            self._rows_above -= 1
        while len(self._rows) > 1 and not any(self._rows[-2:]):
            del self._rows[-1], self._offsets[-1]

    def _write(self, text: bytes, offset: int) -> None:
        for index, line in enumerate(text.split(b"\n")):
            if index:
                self._go_down(1, offset)
            if visible := line.removesuffix(b"\r"):
                if not self._column and self._row == len(self._rows) - 1:
                    self._offsets[-1] = offset
                self._rows[self._row][self._column :] = visible
                self._column = len(self._rows[self._row])
            offset += len(line) + 1

    def _move(self, code: bytes, offset: int) -> None:
        row, count = self._rows[self._row], int(code[2:-1] or 0)
        match code[-1:]:
            case b"\r":
                self._column = 0
            case b"\x08" | b"D":
                self._column = _step_back(row, self._column, count or 1)
            case b"G":
                self._column = len(row[: 4 * count].decode(errors="ignore")[: max(count - 1, 0)].encode())
            case b"A" | b"F":
                self._go_up(count or 1)
            case b"B" | b"E":
                self._go_down(min(count, len(self._rows) - self._row) or 1, offset)
            case b"K":
                self._column = 0 if count else self._column
                del row[self._column :]
            case b"J" if not count:  # clearing the whole screen must not lose what was printed
                del row[self._column :], self._rows[self._row + 1 :], self._offsets[self._row + 1 :]

    def _go_up(self, count: int) -> None:
        # Output that is read from its middle may redraw rows from before its start.
        missing = max(0, min(count - self._row, _MAX_ROWS_ABOVE - self._rows_above))
        self._rows[:0] = [bytearray() for _ in range(missing)]
        self._offsets[:0] = self._offsets[:1] * missing
        self._rows_above += missing
        self._row, self._column = max(0, self._row + missing - count), 0

    def _go_down(self, count: int, offset: int) -> None:
        self._row, self._column = self._row + count, 0
        if self._row == len(self._rows):
            self._rows.append(bytearray())
            self._offsets.append(offset)


def _step_back(row: bytearray, column: int, characters: int) -> int:
    before = row[max(0, column - 4 * characters) : column].decode(errors="ignore")
    return column - len(before[-characters:].encode())
