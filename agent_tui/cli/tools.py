"""`agent-tui tools`: keep the tools that the agent wrote."""

import argparse
import json
from contextlib import closing

from agent_tui import made_tools, paths
from agent_tui.errors import UsageError
from agent_tui.made_tools import KeptTools
from agent_tui.text import one_line, visible
from agent_tui_sessions.state import State
from agent_tui_sessions.store import Store

from .places import choose_session, current_project


def configure_tools(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    keep = actions.add_parser("keep", help="offer a tool that a session made to this project's later ones")
    keep.add_argument("name")
    keep.add_argument("--session", metavar="ID", help="the session (default: this project's newest)")
    keep.set_defaults(act=_keep)
    kept = actions.add_parser("kept", help="list this project's kept tools, or show all of one")
    kept.add_argument("name", nargs="?")
    kept.add_argument("--json", action="store_true", help="print an array of whole definitions")
    kept.set_defaults(act=_kept)
    drop = actions.add_parser("drop", help="stop keeping a tool")
    drop.add_argument("name")
    drop.set_defaults(act=_drop)


def run_tools(arguments: argparse.Namespace) -> int:
    with closing(Store(paths.data_folder())) as store:
        arguments.act(store, arguments)
    return 0


def _keep(store: Store, arguments: argparse.Namespace) -> None:
    name = arguments.name
    session = choose_session(store, arguments.session)
    made = made_tools.of_session(store, session.id, State(store.events(session.id)))
    if name not in made.tools:
        others = f"It made: {', '.join(made.tools)}." if made.tools else "Name another with --session."
        raise UsageError(made.left_out.get(name, f"Session {session.id} made no tool {name!r}. {others}"))
    shelf = _shelf(store)
    earlier = shelf.read().tools.get(name, made.tools[name])
    shelf.keep(made.tools[name])
    replaced = "" if earlier == made.tools[name] else ", in place of an earlier version"
    print(f"Kept {name} for this project{replaced}.")


def _kept(store: Store, arguments: argparse.Namespace) -> None:
    kept = _shelf(store).read()
    name = arguments.name
    if name is not None and name not in kept.tools:
        raise UsageError(kept.left_out.get(name, _not_kept(name)))
    tools = list(kept.tools.values()) if name is None else [kept.tools[name]]
    if arguments.json:
        print(json.dumps([tool.model_dump() for tool in tools]))
    elif name is not None:
        print("\n".join(f"# {file}\n{visible(text)}" for file, text in tools[0].files.items()), end="")
    else:
        lines = [f"{tool.name}  {one_line(tool.description)}" for tool in tools]
        print("\n".join([*lines, *map(visible, kept.left_out.values())]) or "This project keeps no tools.")


def _drop(store: Store, arguments: argparse.Namespace) -> None:
    if not _shelf(store).drop(arguments.name):
        raise UsageError(_not_kept(arguments.name))
    print(f"Dropped {visible(arguments.name)}.")


def _shelf(store: Store) -> KeptTools:
    return KeptTools(paths.project_folder(current_project(store)))


def _not_kept(name: str) -> str:
    return f"This project keeps no tool {name!r}. `agent-tui tools kept` lists them."
