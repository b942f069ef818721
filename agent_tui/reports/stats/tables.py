"""The report, for a terminal."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from agent_tui.util.units import counted, format_cost, format_seconds, format_tokens

from .drawing import Bar, Canvas, Column
from .tallies import Json

_MOST_DAYS = 31
_MOST_ROWS = 15
_OUTCOME_COLOURS = {"done": "green", "running": "cyan", "failed": "red", "check_failed": "red"}


def _cost(row: Json) -> str:
    known = format_cost(row["known_cost_usd"], row["cost_estimated"])
    if not row["unpriced_calls"]:
        return known
    return f"{known} + ?" if row["known_cost_usd"] else "unknown"


def _percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return "-"
    return f"{share if share in (0, 1) else min(max(share, 0.01), 0.99):.0%}"


def _count(heading: str, key: str) -> Column:
    return Column(heading, lambda row: f"{row[key]:,}")


def _tokens(heading: str, key: str) -> Column:
    return Column(heading, lambda row: format_tokens(row["usage"][key]))


def _time(key: str) -> Column:
    return Column(key.upper(), lambda row: format_seconds(row["seconds"][key]) if row["seconds"] else "-")


def _place(folder: str) -> str:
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
    Column("PROJECT", lambda row: _place(row["project"])),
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
    canvas = Canvas(console)
    _print_headline(canvas, report)
    canvas.table(_DAYS, report["days"][::-1], _cost_bars(report["days"]), _MOST_DAYS)
    canvas.table(_MODELS, report["models"], _cost_bars(report["models"]), _MOST_ROWS)
    canvas.table(_PROJECTS, report["projects"], _cost_bars(report["projects"]), _MOST_ROWS)
    canvas.table(_OUTCOMES, _outcomes(report["turns"]), _outcome_bar, _MOST_ROWS)
    canvas.table(_TOOLS, report["tools"], _tool_bar, _MOST_ROWS)
    if notes := _notes(report):
        canvas.line()
    for note in notes:
        canvas.line(note, "dim")


def _print_headline(canvas: Canvas, report: Json) -> None:
    where = f" in {_place(report['project'])}" if report["project"] else ""
    when = (
        f" since {report['since'][:16].replace('T', ' ').removesuffix(' 00:00')}" if report["since"] else ""
    )
    if not report["sessions"]:
        canvas.line(f"No sessions{where}{when}." + (" `--since all` looks further back." if when else ""))
        return
    total, turns = report["total"], report["turns"]
    canvas.line(f"{counted(report['sessions'], 'session')}{where}{when}", "bold")
    tokens = [format_tokens(total["usage"][key]) for key in ("input_tokens", "output_tokens")]
    canvas.line(
        f"Cost: {_cost(total)}. Tokens: {tokens[0]} in, {tokens[1]} out. "
        f"Cache hit rate: {_percent(total['cache_hit_rate'])}."
    )
    if seconds := turns["seconds"]:
        median, slow = format_seconds(seconds["p50"]), format_seconds(seconds["p95"])
        canvas.line(f"Turns: {turns['count']:,}. Half took up to {median}, and 95% up to {slow}.")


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
