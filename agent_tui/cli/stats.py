"""`agent-tui stats`: spending, outcomes and tool reliability, from the stored sessions."""

import argparse
import json
import re
import time
from contextlib import closing, suppress
from datetime import date, datetime, timedelta


def configure_stats(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        type=moment,
        default="30d",
        metavar="WHEN",
        help="such as 12h, 7d, 4w, today, 2026-01-31 or all (default: 30d)",
    )
    parser.add_argument(
        "--project", nargs="?", const=".", metavar="PATH", help="only this repository, or the one at PATH"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run_stats(arguments: argparse.Namespace) -> int:
    from agent_tui.reports.stats_queries import gather
    from agent_tui.wiring.stores import chosen_store

    with closing(chosen_store()) as store:
        report = gather(store, arguments.since, arguments.project)
    if arguments.json:
        print(json.dumps(report, indent=2))
        return 0
    from agent_tui.reports.stats_tables import print_report

    from .output import open_console

    print_report(open_console(), report)
    return 0


def moment(text: str) -> float:
    """Parses `--since`. Days start at local midnight, so that a chart's first bar is a whole day."""
    word = text.strip().lower()
    if word == "all":
        return 0.0
    span = re.fullmatch(r"([1-9][0-9]{0,3})([hdw])", "1d" if word == "today" else word)
    if span and span[2] == "h":
        return time.time() - int(span[1]) * 3600
    if span:
        days = int(span[1]) * (7 if span[2] == "w" else 1)
        word = (date.today() - timedelta(days - 1)).isoformat()
    with suppress(ValueError, OverflowError):
        return max(0.0, datetime.fromisoformat(word.upper()).timestamp())
    raise argparse.ArgumentTypeError(f"{text!r} is not a time. Give 12h, 7d, 4w, today, 2026-01-31 or all")
