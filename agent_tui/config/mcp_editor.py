"""Adds or removes an MCP server in the user's config or in `.mcp.json`, and keeps the rest of the file."""

import stat
from pathlib import Path
from typing import Any

import tomlkit

from agent_tui.errors import UsageError
from agent_tui.util.text import decode
from agent_tui_sandboxes.util.jsonc import with_member, without_member

from . import mcp_json, sources

_KEY = "mcp_servers"


def set_own(name: str, entry: dict[str, Any] | None) -> Path:
    """Adds a server to the user's config, or removes it if `entry` is None. Returns the file's path."""
    path = sources.user_path().resolve()
    document = tomlkit.parse(decode(sources.read_file(path).content))
    servers = document.setdefault(_KEY, tomlkit.table(is_super_table=True))
    _change(servers, name, entry, path)
    sources.write_content(path, tomlkit.dumps(document), _KEY)
    return path


def set_in_repository(root: Path, name: str, entry: dict[str, Any] | None) -> Path:
    path = root / mcp_json.NAME
    content = sources.read_content(path)
    try:
        document = mcp_json.document_of(content)
    except ValueError as error:
        raise UsageError(f"{path} was not changed: {error}. Mend it first.") from None
    _change(document["mcpServers"], name, entry, path)
    text, keys = mcp_json.text_of(content), ("mcpServers", name)
    if entry:
        text = with_member(text, keys, {"type": "http" if "url" in entry else "stdio", **entry})
    else:
        text = without_member(text, keys)
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644
    sources.write_content(path, text, "mcpServers", mode)
    return path


def _change(servers: dict[str, Any], name: str, entry: dict[str, Any] | None, path: Path) -> None:
    if entry is None:
        if servers.pop(name, None) is None:
            raise UsageError(f"{path} has no server {name!r}. `agent-tui mcp list` shows where each is set.")
    elif name in servers:
        raise UsageError(f"{path} already has a server {name!r}. Remove it first, or choose another name.")
    else:
        sources.checked(f"The server {name!r}", {_KEY: {name: entry}})
        servers[name] = entry
