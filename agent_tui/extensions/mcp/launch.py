"""Prepares a server's start: the trust check, its folder and environment, and loading the MCP SDK."""

import asyncio
from importlib import import_module
from pathlib import Path

from agent_tui.config import mcp_json, paths
from agent_tui.config.loader import Config
from agent_tui.config.settings import McpServer
from agent_tui.errors import UsageError
from agent_tui_sandboxes.git.host_git import host_path
from agent_tui_sandboxes.secrets.redaction import is_secret_name
from agent_tui_sandboxes.shell.environment import user_environment
from agent_tui_sandboxes.workspace import Workspace

NEEDS_LOGIN = "it needs a login"


def require_sdk(module: str) -> None:
    """Imports a module of ours that needs the SDK. Raises UsageError if the `mcp` extra is missing."""
    try:
        import_module(module)
    except ImportError as error:
        raise UsageError("MCP needs the `mcp` extra: pip install 'agent-tui[mcp]'.") from error


async def load_sdk(name: str) -> None:
    """Imports this package's module `name` in a thread, since the SDK takes over a second to load."""
    await asyncio.to_thread(require_sdk, f"{__package__}.{name}")


def resolve(entry: McpServer, config: Config, workspace: Workspace) -> McpServer:
    """The entry with its variables and folder filled in. Raises UsageError. Blocking."""
    is_from_repository = config.repository_gave(entry)
    if is_from_repository and not config.is_still_trusted():
        raise UsageError("its config or its files have changed since you trusted this repository")
    try:
        # A repository's files are trusted in the user's checkout, not in a worktree of it.
        filled = entry.expanded(mcp_json.variables(config.root if is_from_repository else workspace.root))
    except KeyError as error:
        raise UsageError(f"the variable {error.args[0]} is not set") from None
    # Started in a project, the user's own `npx` or `python -m` would run that project's files.
    folder = config.root if is_from_repository else own_folder("work")
    return filled.model_copy(update={"cwd": str(folder / (filled.cwd or "."))})


def environment(entry: McpServer, workspace: Workspace) -> dict[str, str]:
    return user_environment() | {"PATH": host_path(workspace)} | entry.env


def secrets_of(entry: McpServer) -> list[str]:
    named = {**entry.env, **{name.replace("-", "_"): value for name, value in entry.headers.items()}}
    values = [
        value for name, value in named.items() if is_secret_name(name) or name.lower() == "authorization"
    ]
    return [value.removeprefix("Bearer ") for value in values]


def own_folder(name: str) -> Path:
    """A private folder under the data folder, created if needed."""
    folder = paths.data_folder()
    for part in ("", "mcp", name):
        folder = folder / part
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
