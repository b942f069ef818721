"""`agent-tui tools`: list, check and document the tools, and keep those that the agent wrote."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.extensions.catalog import shipped_tools
from agent_tui.extensions.custom_tools import storage
from agent_tui.extensions.custom_tools.storage import KeptTools
from agent_tui.extensions.plugins import load_tools
from agent_tui.util.text import one_line, visible
from agent_tui.util.units import counted
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.util import entry_points
from agent_tui_sessions.state import State
from agent_tui_sessions.store import Store
from agent_tui_tools import catalog
from agent_tui_tools.base import Tool
from agent_tui_tools.custom.definition import tool_from
from agent_tui_tools.schemas import description_of, parameters_of

from .inputs import choose_session, current_project


def configure_tools(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="list the built-in, plugin and kept tools")
    listing.add_argument("--json", action="store_true", help="print an array with their schemas")
    listing.set_defaults(act=_list)
    actions.add_parser("check", help="validate every tool and plugin").set_defaults(act=_check)
    docs = actions.add_parser("docs", help="print the built-in tools' reference, in Markdown")
    docs.add_argument("--all", action="store_true", help="with the plugin and kept tools")
    docs.set_defaults(act=_docs)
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
    with closing(chosen_store()) as store:
        return arguments.act(store, arguments) or 0


def _gather(store: Store) -> tuple[list[tuple[str, type[Tool]]], list[str]]:
    """Each tool with its source, and the reasons why others were left out."""
    plugins = load_tools()
    kept = _kept_tools(store).read()
    tools = [("built-in", tool) for tool in shipped_tools()]
    tools += [("plugin", tool) for _, tool in sorted(plugins.tools.items())]
    tools += [("kept", tool_from(definition)) for _, definition in sorted(kept.tools.items())]
    return tools, [*plugins.problems, *kept.left_out.values()]


def _list(store: Store, arguments: argparse.Namespace) -> None:
    tools, problems = _gather(store)
    if arguments.json:
        print(json.dumps([_record(source, tool) for source, tool in tools]))
    else:
        width = max(len(tool.tool_name) for _, tool in tools)
        for source, tool in tools:
            print(f"{tool.tool_name:<{width}}  {source:<8}  {one_line(description_of(tool), 70)}")
    for problem in problems:
        print(visible(problem), file=sys.stderr)


def _record(source: str, tool: type[Tool]) -> dict[str, object]:
    return {
        "name": tool.tool_name,
        "source": source,
        "description": description_of(tool),
        "read_only": tool.read_only,
        "on_demand": tool.on_demand,
        "parameters": parameters_of(tool),
    }


def _check(store: Store, _: argparse.Namespace) -> int:
    tools, problems = _gather(store)
    problems += [f"{tool.tool_name}: {fault}." for _, tool in tools for fault in catalog.faults_of(tool)]
    names = Counter(tool.tool_name for _, tool in tools)
    problems += [f"{name}: {count} tools have this name." for name, count in names.items() if count > 1]
    problems += _other_plugin_problems()
    for problem in problems:
        print(visible(problem))
    print(f"Checked {counted(len(tools), 'tool')}: {counted(len(problems), 'problem')}.")
    return 1 if problems else 0


def _other_plugin_problems() -> Iterator[str]:
    for group in (entry_points.SANDBOXES, entry_points.STORES):
        for point in entry_points.registered(group).values():
            try:
                point.load()
            except entry_points.PLUGIN_FAULTS as error:
                yield entry_points.explain(point, error)


def _docs(store: Store, arguments: argparse.Namespace) -> None:
    tools = [tool for _, tool in _gather(store)[0]] if arguments.all else shipped_tools()
    print(visible(catalog.reference(tools)), end="")


def _keep(store: Store, arguments: argparse.Namespace) -> None:
    name = arguments.name
    session = choose_session(store, arguments.session)
    made = storage.of_session(store, session.id, State(store.events(session.id)))
    if name not in made.tools:
        others = f"It made: {', '.join(made.tools)}." if made.tools else "Name another with --session."
        raise UsageError(made.left_out.get(name, f"Session {session.id} made no tool {name!r}. {others}"))
    kept = _kept_tools(store)
    earlier = kept.read().tools.get(name, made.tools[name])
    kept.keep(made.tools[name])
    replaced = "" if earlier == made.tools[name] else ", in place of an earlier version"
    print(f"Kept {name} for this project{replaced}.")


def _kept(store: Store, arguments: argparse.Namespace) -> None:
    kept = _kept_tools(store).read()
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
    if not _kept_tools(store).drop(arguments.name):
        raise UsageError(_not_kept(arguments.name))
    print(f"Dropped {visible(arguments.name)}.")


def _kept_tools(store: Store) -> KeptTools:
    return KeptTools(paths.project_folder(current_project(store)))


def _not_kept(name: str) -> str:
    return f"This project keeps no tool {name!r}. `agent-tui tools kept` lists them."
