"""The arguments of `agent-tui sessions`. An action is imported only when it runs, so `list` is quick."""

import argparse
import os
from contextlib import closing
from functools import partial
from pathlib import Path

from ..commands import Command, add_actions, add_argument_to, load
from ..options import whole_number

# Each module has `run_NAME(store, arguments)`, which may return an exit code.
ACTIONS = {
    "list": Command("sessions.search", "list this repository's sessions, newest first"),
    "search": Command("sessions.search", "find sessions by their messages, commands, output and diffs"),
    "show": Command("sessions.show", "print a session"),
    "diff": Command("sessions.show", "show where two sessions part; exits 1 if they do"),
    "summary": Command("sessions.show", "print a short Markdown summary, as for a pull request"),
    "trace": Command("sessions.show", "send a session's spans to the collector that OTEL_* names"),
    "rename": Command("sessions.manage", "give a session a new title"),
    "delete": Command("sessions.manage", "remove sessions for good, with their output and checkpoints"),
    "prune": Command("sessions.manage", "delete old sessions; without --yes, only list them"),
    "export": Command(
        "sessions.manage", "save a session as .md, .html or, under any other name, a file to import"
    ),
    "import": Command("sessions.manage", "add an exported session to this repository"),
    "apply": Command(
        "sessions.manage", "make an imported session's file changes here; exits 1 on a conflict"
    ),
    "adopt": Command(
        "sessions.adopt", "give this repository the sessions and memories of its earlier folder"
    ),
    "backup": Command("sessions.manage", "save the whole store in one file"),
    "restore": Command("sessions.manage", "replace the store with a backup, keeping the old one beside it"),
}


def configure_sessions(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", all=False, json=False, limit=None)
    actions = add_actions(parser, ACTIONS)
    add = partial(add_argument_to, actions)

    prefix = "a session's id, or its start"
    add("rename export apply diff", "id", prefix, metavar="ID")
    add("diff", "other", "the session to compare it with", metavar="OTHER")
    add("show summary trace", "id", f"{prefix} (default: this repository's newest)", metavar="ID", nargs="?")
    add("delete", "ids", prefix, metavar="ID", nargs="+")
    add("search", "words", 'words and "quoted phrases" that must all occur', metavar="WORD", nargs="+")
    add("rename", "title", "the new title", metavar="TITLE", nargs="+")
    add("export backup", "file", "the file to write", metavar="FILE", type=_path)
    add("import restore", "file", "the file to read", metavar="FILE", type=_path)
    add(
        "adopt",
        "folder",
        "where the repository was (default: list the folders that are gone)",
        metavar="FOLDER",
        nargs="?",
        type=_path,
    )
    add("export backup", "--force", "replace FILE if it exists", action="store_true")
    add("list search prune", "--all", "cover every repository", action="store_true")
    add("list search", "--limit", "show at most this many", type=whole_number(), metavar="N")
    add("show", "--full", "include the output and diff of each step, and reasoning", action="store_true")
    target = actions["trace"].add_mutually_exclusive_group()
    target.add_argument("--metrics", action="store_true", help="send its metrics too, dated now")
    target.add_argument("--json", action="store_true", help="print the spans, one a line, and send nothing")
    add("apply", "--dry-run", "show the diff, and change nothing", action="store_true")
    add("diff", "--output", "compare the tools' output too", action="store_true")
    add(
        "prune",
        "--older-than",
        "only those last used more than DAYS ago",
        type=whole_number(),
        metavar="DAYS",
    )
    add("prune", "--keep", "spare the newest N", type=whole_number(), metavar="N")
    mode = actions["prune"].add_mutually_exclusive_group()
    mode.add_argument("--yes", action="store_true", help="delete them")
    mode.add_argument("--dry-run", action="store_true", help="only list them (the default)")
    add("list search show diff prune import", "--json", "print JSON", action="store_true")


def run_sessions(arguments: argparse.Namespace) -> int:
    from agent_tui.wiring.stores import chosen_store

    action = arguments.action or "list"
    run = load(ACTIONS, action)
    if action == "restore":  # the store may be too damaged to open
        return int(run(arguments) or 0)
    with closing(chosen_store()) as store:
        return int(run(store, arguments) or 0)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()
