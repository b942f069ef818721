"""`agent-tui mcp`: the servers that the agent uses, and the agent as a server."""

import argparse
import asyncio
import json
import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

from agent_tui.config import mcp_editor
from agent_tui.config.loader import load_config
from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui.util.text import visible

from .inputs import current_workspace
from .options import add_setting_flags

if TYPE_CHECKING:
    from agent_tui.config.loader import Config


def configure_mcp(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, json=False)
    actions = parser.add_subparsers(metavar="ACTION")

    def action(name: str, function: object, summary: str) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary)
        own.set_defaults(action=function)
        return own

    add = action("add", _add, "add a server: NAME URL, or NAME -- COMMAND...")
    remove = action("remove", _remove, "take a server out")
    login = action("login", _login, "sign in to a server with your browser")
    logout = action("logout", _logout, "forget a server's tokens")
    for own in (add, remove, login, logout):
        own.add_argument("name", metavar="NAME")
    for own in (add, remove):
        own.add_argument("--project", action="store_true", help="in .mcp.json instead of your config")
    add.add_argument("target", nargs="+", metavar="URL or COMMAND")
    add.add_argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE")
    add.add_argument("-H", "--header", action="append", default=[], help="as 'NAME: VALUE'")
    action("list", _list, "connect to each server and say how it is").add_argument(
        "--json", action="store_true"
    )
    serve = action("serve", _serve, "offer the agent as a tool, on standard input and output")
    serve.add_argument("--on-ask", choices=("pause", "deny"), help="when a call needs a person")
    serve.set_defaults(batch=True)
    add_setting_flags(serve)


def run_mcp(arguments: argparse.Namespace) -> int:
    arguments.action(arguments)
    return 0


def _add(arguments: argparse.Namespace) -> None:
    print(visible(f"Added {arguments.name} to {_write(arguments, _entry(arguments))}."))
    if arguments.project:
        print("It starts once you trust this repository's config: agent-tui config --trust")


def _remove(arguments: argparse.Namespace) -> None:
    print(visible(f"Removed {arguments.name} from {_write(arguments, None)}."))


def _write(arguments: argparse.Namespace, entry: dict[str, Any] | None) -> object:
    if arguments.project:
        return mcp_editor.set_in_repository(current_workspace().root, arguments.name, entry)
    return mcp_editor.set_own(arguments.name, entry)


def _entry(arguments: argparse.Namespace) -> dict[str, Any]:
    words = arguments.target
    if words[0].startswith(("http://", "https://")):
        if len(words) > 1 or arguments.env:
            raise UsageError("A URL takes no arguments and no --env. Send a token with --header.")
        entry = {"url": words[0], "headers": _pairs(arguments.header, ":")}
    else:
        if arguments.header:
            raise UsageError("--header goes with a URL. Give a command its token with --env.")
        if not arguments.project:
            words = [_absolute_if_path(word) for word in words]
        entry = {"command": words[0], "args": words[1:], "env": _pairs(arguments.env, "=")}
    return {key: value for key, value in entry.items() if value}


def _absolute_if_path(word: str) -> str:
    """Makes a path absolute, since the user's own servers do not start in this folder."""
    is_path = ("." in word or "/" in word) and os.path.exists(word)
    return os.path.abspath(word) if is_path else word


def _pairs(texts: list[str], sign: str) -> dict[str, str]:
    parts = [text.partition(sign) for text in texts]
    if not all(name and found for name, found, _ in parts):
        raise UsageError(f"Write each one as NAME{sign}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _config() -> "Config":
    logs.start()
    return load_config(current_workspace().root, {})


def _list(arguments: argparse.Namespace) -> None:
    config = _config()
    rows = asyncio.run(_server_rows(config))
    for flaw in config.flaws:
        print(visible(flaw), file=sys.stderr)
    if arguments.json:
        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        tools = f", tools: {len(row['tools'])}" if row["status"] == "ready" else ""
        print(visible(f"{row['name']} ({row['source']}): {row['status']}{tools}\n  {row['target']}"))
    if not rows:
        print("There are no MCP servers. Add one with `agent-tui mcp add`.")


async def _server_rows(config: "Config") -> list[dict[str, Any]]:
    from agent_tui.config.redaction import masked_text
    from agent_tui.config.settings import McpServer
    from agent_tui.extensions.mcp.server import Server
    from agent_tui_sandboxes.secrets.redaction import Redactor

    redactor = Redactor.from_environment()

    def row(name: str, entry: McpServer, status: str, tools: list[str]) -> dict[str, Any]:
        source = "repository" if config.repository_gave(entry) else "yours"
        target = masked_text(entry.url or shlex.join([entry.command or "", *entry.args]))
        return {"name": name, "source": source, "target": target, "status": status, "tools": tools}

    async def visit(name: str) -> dict[str, Any]:
        server = Server(name, config, current_workspace(), redactor, warn=lambda text: None)
        server.start()
        try:
            await server.settled()
            return row(name, server.entry, server.status, [tool.name for tool in server.tools])
        finally:
            await server.close()

    rows = list(await asyncio.gather(*map(visit, config.settings.mcp_servers)))
    for layer in config.repository.layers(config.settings.profile) if config.untrusted else ():
        for name, entry in layer.values.get("mcp_servers", {}).items():
            rows.append(row(name, entry, "not started until `agent-tui config --trust`", []))
    return rows


def _login(arguments: argparse.Namespace) -> None:
    from agent_tui.extensions.mcp import accounts

    asyncio.run(
        accounts.login(arguments.name, _config(), current_workspace(), lambda text: print(text, flush=True))
    )
    print(visible(f"Signed in to {arguments.name}."))


def _logout(arguments: argparse.Namespace) -> None:
    from agent_tui.extensions.mcp import accounts

    had_tokens = asyncio.run(accounts.logout(arguments.name, _config(), current_workspace()))
    print(visible(f"{'Signed out of' if had_tokens else 'You were not signed in to'} {arguments.name}."))


def _serve(arguments: argparse.Namespace) -> None:
    from agent_tui.extensions.mcp import launch
    from agent_tui.models.client import ModelProcess

    from .run import make_launcher
    from .stop import registered

    launch.require_sdk("agent_tui.cli.mcp_server")
    from .mcp_server import serve

    launcher = make_launcher(arguments, ModelProcess.spawn())
    with registered():
        asyncio.run(serve(launcher))
