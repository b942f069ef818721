"""A repository's `.mcp.json`, in the format that other agents read too."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent_tui_sandboxes.util.encoding import decode
from agent_tui_sandboxes.util.jsonc import parse_jsonc

from .settings import McpServer

NAME = ".mcp.json"
_TRANSPORTS = ("stdio", "http", "streamable-http")


def variables(project: Path) -> dict[str, str]:
    """What `${NAME}` can stand for in a server's entry."""
    return {**os.environ, "AGENT_TUI_PROJECT_DIR": str(project), "CLAUDE_PROJECT_DIR": str(project)}


def text_of(content: bytes) -> str:
    text = decode(content)[0]
    return text if text.strip() else "{}\n"


def document_of(content: bytes) -> dict[str, Any]:
    """Parses the file. Raises ValueError with what is wrong."""
    try:
        document = parse_jsonc(text_of(content))
    except ValueError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict) or not isinstance(document.setdefault("mcpServers", {}), dict):
        raise ValueError('it must look like {"mcpServers": {"NAME": {"command": "..."}}}')
    return document


def parse(content: bytes) -> tuple[dict[str, McpServer], list[str]]:
    """The servers that can be used, and what is wrong with the rest."""
    try:
        entries = document_of(content)["mcpServers"]
    except ValueError as error:
        return {}, [f"{NAME} was left out: {error}."]
    caveat = decode(content)[1]
    servers, flaws = {}, [f"{NAME} is {caveat}. Save it as UTF-8."] if caveat else []
    for name, entry in entries.items():
        try:
            if not (isinstance(entry, dict) and entry.get("disabled")):
                servers[name] = _server(entry)
        except ValueError as error:
            flaws.append(f"The server {name[:80]!r} of {NAME} was left out: {error}.")
    return servers, flaws


def _server(entry: object) -> McpServer:
    if not isinstance(entry, dict):
        raise ValueError("it must be an object with `command` or `url`")
    if entry.get("type", "stdio") not in _TRANSPORTS:
        raise ValueError("its `type` must be stdio or http")
    # Other programs keep keys of their own here.
    ours = {key: value for key, value in entry.items() if key in McpServer.model_fields}
    try:
        return McpServer.model_validate(ours)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise ValueError(f"`{first['loc'][0]}`: {reason}" if first["loc"] else reason) from None
