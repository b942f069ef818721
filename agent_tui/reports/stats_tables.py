"""Prints the figures of `agent-tui stats` as tables with bars that fit the terminal."""

import locale
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost, format_seconds, format_tokens

from .stats_queries import Json

_GAP = 2
_WIDEST_BAR = 24
_NARROWEST_BAR = 6
_WIDEST_LABEL = 40
_NARROWEST_LABEL = 18
_EIGHTHS = " ▏▎▍▌▋▊▉"
_MOST_DAYS = 31
_MOST_ROWS = 15
_OUTCOME_COLOURS = {"done": "green", "running": "cyan", "failed": "red", "check_failed": "red"}


@dataclass(frozen=True)
class Column:
    """A table's heading, and how to get its cell from a row."""

    heading: str
    cell: Callable[[Json], str]


@dataclass(frozen=True)
class Bar:
    """The bar drawn after a row."""

    share: float  # of the full width
    colour: str


class TablePrinter:
    """Prints lines and tables, in ASCII if the terminal may not read UTF-8."""

    def __init__(self, console: Console) -> None:
        self._console = console
        # Python writes UTF-8 under the C locale too, though the terminal may not read it.
        self._is_ascii = console.options.ascii_only or "utf" not in locale.getencoding().lower()

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(self._spelled(text), style))

    def table(
        self, columns: Sequence[Column], rows: Sequence[Json], bar: Callable[[Json], Bar], most: int
    ) -> None:
        """Prints up to `most` rows. On a narrow terminal, columns are dropped from the right."""
        if not rows:
            return
        shown = rows[:most]
        headings = [column.heading for column in columns]
        cells = [[self._spelled(column.cell(row)) for column in columns] for row in shown]
        widths = self._fitted([max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)])
        space = min(_WIDEST_BAR, self._console.width - sum(widths) - _GAP * len(widths))
        self.line()
        self._print(Text(self._joined(headings, widths), "bold"))
        for row, texts in zip(shown, cells, strict=True):
            self._print(Text.assemble(self._joined(texts, widths), self._drawn(bar(row), space)))
        if len(rows) > most:
            self.line(f"and {len(rows) - most:,} more, which --json lists", "dim")

    def _print(self, text: Text) -> None:
        self._console.print(text, no_wrap=True, overflow="crop")

    def _fitted(self, widths: list[int]) -> list[int]:
        label, *figures = widths

        def left() -> int:
            return self._console.width - sum(figures) - _GAP * (len(figures) + 1) - _NARROWEST_BAR

        while len(figures) > 1 and left() < min(label, _NARROWEST_LABEL):
            figures.pop()
        return [min(label, _WIDEST_LABEL, max(left(), 10)), *figures]

    def _joined(self, texts: Sequence[str], widths: Sequence[int]) -> str:
        label = self._shortened(texts[0], widths[0])
        figures = (text.rjust(width + _GAP) for text, width in zip(texts[1:], widths[1:], strict=False))
        return label + " " * (widths[0] - cell_len(label)) + "".join(figures)

    def _shortened(self, label: str, width: int) -> str:
        """Cuts off a label's start to fit, since paths and model names differ most at their ends."""
        if cell_len(label) <= width:
            return label
        dots = "..." if self._is_ascii else "…"
        while cell_len(dots + label) > width:
            label = label[1:]
        return dots + label

    def _drawn(self, bar: Bar, space: int) -> Text:
        if space < _NARROWEST_BAR or bar.share <= 0:
            return Text()
        whole, rest = divmod(max(1, round(bar.share * space * 8)), 8)
        blocks = "#" * max(1, whole) if self._is_ascii else ("█" * whole + _EIGHTHS[rest]).rstrip()
        return Text.assemble(" " * _GAP, (blocks, bar.colour))

    def _spelled(self, text: str) -> str:
        line = one_line(text, 1000)
        return line.encode("ascii", "backslashreplace").decode() if self._is_ascii else line


def _cost(row: Json) -> str:
    known = format_cost(row["known_cost_usd"], row["cost_estimated"])
    if not row["unpriced_calls"]:
        return known
    return f"{known} + ?" if row["known_cost_usd"] else "unknown"


def _percent(share: float | None) -> str:
    """Formats a share as a percentage, never rounding to 0% or 100%."""
    if share is None:
        return "-"
    return f"{share if share in (0, 1) else min(max(share, 0.01), 0.99):.0%}"


def _count(heading: str, key: str) -> Column:
    return Column(heading, lambda row: f"{row[key]:,}")


def _tokens(heading: str, key: str) -> Column:
    return Column(heading, lambda row: format_tokens(row["usage"][key]))


def _time(key: str) -> Column:
    return Column(key.upper(), lambda row: format_seconds(row["seconds"][key]) if row["seconds"] else "-")


def _short_path(folder: str) -> str:
    path = Path(folder)
    return str("~" / path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else folder


_COST = Column("COST", _cost)
_CALLS = _count("CALLS", "calls")
_FAILED = _count("FAILED", "failed_calls")
_CACHED = Column("CACHED", lambda row: _percent(row["cache_hit_rate"]))
_TOKENS = (_tokens("IN", "input_tokens"), _tokens("OUT", "output_tokens"))
_DAYS = (Column("DAY", lambda row: row["day"]), _COST, _CALLS, _CACHED, *_TOKENS)
_MODELS = (
    Column("MODEL", lambda row: row["model"]),
    *(_COST, _CALLS, _CACHED, _FAILED, _time("p50"), _time("p95"), *_TOKENS),
)
_PROJECTS = (
    Column("PROJECT", lambda row: _short_path(row["project"])),
    *(_COST, _count("SESSIONS", "sessions"), _CALLS, _CACHED),
)
_OUTCOMES = (
    Column("OUTCOME", lambda row: row["status"].replace("_", " ")),
    *(_count("TURNS", "turns"), Column("SHARE", lambda row: _percent(row["share"]))),
)
_TOOLS = (
    Column("TOOL", lambda row: row["tool"]),
    Column("WORKED", lambda row: _percent(row["success_rate"])),
    *(_CALLS, _time("p50"), _time("p95"), _FAILED, _time("max")),
)


def print_report(console: Console, report: Json) -> None:
    printer = TablePrinter(console)
    _print_headline(printer, report)
    printer.table(_DAYS, report["days"][::-1], _cost_bars(report["days"]), _MOST_DAYS)
    printer.table(_MODELS, report["models"], _cost_bars(report["models"]), _MOST_ROWS)
    printer.table(_PROJECTS, report["projects"], _cost_bars(report["projects"]), _MOST_ROWS)
    printer.table(_OUTCOMES, _outcomes(report["turns"]), _outcome_bar, _MOST_ROWS)
    printer.table(_TOOLS, report["tools"], _tool_bar, _MOST_ROWS)
    if notes := _notes(report):
        printer.line()
    for note in notes:
        printer.line(note, "dim")


def _print_headline(printer: TablePrinter, report: Json) -> None:
    where = f" in {_short_path(report['project'])}" if report["project"] else ""
    when = (
        f" since {report['since'][:16].replace('T', ' ').removesuffix(' 00:00')}" if report["since"] else ""
    )
    if not report["sessions"]:
        printer.line(f"No sessions{where}{when}." + (" `--since all` looks further back." if when else ""))
        return
    total, turns = report["total"], report["turns"]
    printer.line(f"{counted(report['sessions'], 'session')}{where}{when}", "bold")
    tokens = [format_tokens(total["usage"][key]) for key in ("input_tokens", "output_tokens")]
    printer.line(
        f"Cost: {_cost(total)}. Tokens: {tokens[0]} in, {tokens[1]} out. "
        f"Cache hit rate: {_percent(total['cache_hit_rate'])}."
    )
    if seconds := turns["seconds"]:
        median, slow = format_seconds(seconds["p50"]), format_seconds(seconds["p95"])
        printer.line(f"Turns: {turns['count']:,}. Half took up to {median}, and 95% up to {slow}.")


def _cost_bars(rows: Sequence[Json]) -> Callable[[Json], Bar]:
    highest = max((row["known_cost_usd"] for row in rows), default=0) or 1
    return lambda row: Bar(row["known_cost_usd"] / highest, "cyan")


def _outcomes(turns: Json) -> list[Json]:
    counts = turns["outcomes"].items()
    return [{"status": status, "turns": count, "share": count / turns["count"]} for status, count in counts]


def _outcome_bar(row: Json) -> Bar:
    return Bar(row["share"], _OUTCOME_COLOURS.get(row["status"], "yellow"))


def _tool_bar(row: Json) -> Bar:
    share = row["success_rate"]
    return Bar(share, "green" if share >= 0.95 else "yellow" if share >= 0.75 else "red")


def _notes(report: Json) -> list[str]:
    notes = []
    if unpriced := report["total"]["unpriced_calls"]:
        notes.append(f"The price of {counted(unpriced, 'call')} is unknown, and is in no sum or bar.")
    if report["total"]["cost_estimated"]:
        notes.append("~ marks a cost for which some usage had to be estimated.")
    if damaged := report["damaged_sessions"]:
        notes.append(f"Damaged, and not counted in full: {', '.join(damaged)}.")
    return notes
