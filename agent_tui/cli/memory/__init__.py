"""`agent-tui memory`: add, search, edit or forget what the agent remembers."""

import argparse
import asyncio
import math
from pathlib import Path

from ..commands import Command, add_actions, load
from ..options import whole_number

# The module has `async run_NAME(context, arguments)`, which may return an exit code.
ACTIONS = {
    "add": Command("memory.actions", "remember something"),
    "list": Command("memory.actions", "show the memories, newest first"),
    "search": Command("memory.actions", "find memories by meaning and by words"),
    "edit": Command("memory.actions", "reword a memory, or change when it expires"),
    "forget": Command("memory.actions", "remove memories for good"),
    "ingest": Command("memory.actions", "read text and Markdown documents"),
    "revalidate": Command("memory.actions", "check the files and fetch the pages that memories rest on"),
    "export": Command("memory.actions", "write all memories as JSON, or as Markdown to a .md file"),
    "history": Command("memory.actions", "show the audit trail"),
}


def configure_memory(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", json=False, stale=False, limit=None)
    _add_profile_flag(parser)
    actions = add_actions(parser, ACTIONS)
    for each in actions.values():
        _add_profile_flag(each)

    add = actions["add"]
    add.add_argument("text", nargs="+", metavar="TEXT", help="or - for standard input")
    add.add_argument("--source", default="", metavar="FILE|URL", help="what it rests on")
    listing = actions["list"]
    search = actions["search"]
    search.add_argument("query", nargs="+", metavar="QUERY")
    edit = actions["edit"]
    edit.add_argument("id", metavar="ID")
    edit.add_argument("text", nargs="*", metavar="TEXT", help="without it, your editor opens")
    forget = actions["forget"]
    forget.add_argument("ids", nargs="*", metavar="ID")
    forget.add_argument("--source", metavar="PATH|URL", help="those that rest on this, or on a file in it")
    forget.add_argument("--all", action="store_true", help="all of this project's, or of the user-wide ones")
    ingest = actions["ingest"]
    ingest.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="folders or files")
    revalidate = actions["revalidate"]
    export = actions["export"]
    export.add_argument("file", nargs="?", type=Path, metavar="FILE", help="default: standard output")
    history = actions["history"]
    history.add_argument("id", nargs="?", metavar="ID")

    for each in (add, ingest, forget):
        each.add_argument("--user", action="store_true", help="for all of your projects")
    for each in (add, edit):
        each.add_argument("--expires", type=_days, metavar="DAYS", help="a number of days, or never")
    for each in (listing, forget):
        each.add_argument("--stale", action="store_true", help="those whose source has changed")
    for each in (listing, search):
        each.add_argument("--limit", type=whole_number(1, 1_000_000), metavar="N")
    for each in (listing, search, history):
        each.add_argument("--json", action="store_true", help="print an array of objects")
    for each in (add, revalidate):
        each.add_argument("--allow", action="append", metavar="RULE", help="such as 'net(wiki.internal:443)'")


def run_memory(arguments: argparse.Namespace) -> int:
    from .actions import open_context

    action = load(ACTIONS, arguments.action or "list")

    async def run() -> int:
        async with open_context(arguments) as context:
            return await action(context, arguments) or 0

    return asyncio.run(run())


def _add_profile_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile", default=argparse.SUPPRESS, metavar="NAME", help="each has a memory of its own"
    )


def _days(text: str) -> float:
    if text == "never":
        return math.inf
    number = text.removesuffix("d")
    if not number.replace(".", "", 1).isdecimal() or not 0 < float(number) <= 36_500:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of days up to 36500 nor `never`")
    return float(number)
