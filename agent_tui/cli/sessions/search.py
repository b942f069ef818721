"""`sessions list` and `sessions search`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from agent_tui.config.paths import EVALS, origin_of
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost
from agent_tui_sessions.store import SessionInfo, Store

from ..inputs import current_project, sessions_here
from ..output import STATUS_STYLES, age, open_console, print_indented, print_json, print_rows


def run_list(store: Store, arguments: Namespace) -> None:
    sessions = _chosen_sessions(store, arguments)[: arguments.limit]
    if arguments.json:
        print_json([asdict(info) for info in sessions])
    elif sessions:
        print_table(sessions, with_folder=arguments.all)
    elif elsewhere := len(store.sessions()):
        print(f"No sessions here. `agent-tui sessions list --all` shows {counted(elsewhere, 'other')}.")
        print("If this repository was at another path before: `agent-tui sessions adopt`.")
    else:
        print("No sessions yet. `agent-tui` starts one.")


def run_search(store: Store, arguments: Namespace) -> None:
    from rich.text import Text

    from agent_tui_sessions.search import search, terms

    text = " ".join(arguments.words)
    hits = search(store, text, _chosen_sessions(store, arguments), arguments.limit or 50)
    if arguments.json:
        print_json([asdict(hit.session) | {"snippet": hit.snippet} for hit in hits])
        return
    if not hits:
        print("Nothing found." + ("" if arguments.all else " Add --all to search every repository."))
    console = open_console()
    for hit in hits:
        info = hit.session
        where = f" · {one_line(origin_of(info.workspace))}" if arguments.all else ""
        title = (one_line(info.title), "bold")
        console.print(Text.assemble((info.id, "cyan"), "  ", title, (f"  {age(info.updated)}{where}", "dim")))
        snippet = Text(one_line(hit.snippet))
        snippet.highlight_words(terms(text), "yellow", case_sensitive=False)
        print_indented(console, snippet, len(info.id) + 2)


def _chosen_sessions(store: Store, arguments: Namespace) -> list[SessionInfo]:
    return store.sessions() if arguments.all else sessions_here(store)


def chosen_project(store: Store, arguments: Namespace) -> str | None:
    """This repository's project, or None under `--all`."""
    return None if arguments.all else current_project(store)


def print_table(sessions: Sequence[SessionInfo], with_folder: bool) -> None:
    names = ("ID", "USED", "STATUS", "STEPS", "COST", "FOLDER", "TITLE")
    shown = [column for column, name in enumerate(names) if with_folder or name != "FOLDER"]
    print_rows([names[it] for it in shown], ([row[it] for it in shown] for row in map(_row, sessions)))


def _row(info: SessionInfo) -> list[tuple[str, str]]:
    return [
        (info.id, "cyan"),
        (age(info.updated), ""),
        (info.status.replace("_", " "), STATUS_STYLES.get(info.status, "yellow")),
        (str(info.steps), ""),
        ("?" if info.cost_usd is None else format_cost(info.cost_usd), ""),
        (_folder(info), "dim"),
        (one_line(info.title) + (" (fork)" if info.parent_id else ""), ""),
    ]


def _folder(info: SessionInfo) -> str:
    origin = origin_of(info.workspace)
    return f"({EVALS})" if origin == EVALS else one_line(Path(origin).name, 20)
