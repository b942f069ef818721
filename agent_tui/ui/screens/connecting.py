"""What the set-up screens do with a key or an address."""

import asyncio
import os
from typing import TYPE_CHECKING, NamedTuple

from agent_tui.errors import UsageError
from agent_tui.models.client import ModelProcess
from agent_tui.models.keys import save_key
from agent_tui.models.local_servers import served_models
from agent_tui.models.providers import LOCAL_SERVERS, Provider, local_address

if TYPE_CHECKING:
    from agent_tui.wiring.launcher import Launcher


class Server(NamedTuple):
    address: str
    models: list[str]


async def checked_key(text: str) -> str:
    if not text.isascii() or " " in text:
        raise UsageError("A key is one word of plain characters. Copy it again.")
    return text


async def checked_url(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        raise UsageError("The address must start with https://.")
    return text


def keep_key(provider: Provider, key: str) -> str:
    """Blocks. Returns why the key could not be kept, if so."""
    try:
        save_key(provider.key_variable, key)
    except UsageError as error:
        return str(error)
    return ""


def use_key(launcher: "Launcher", provider: Provider, key: str) -> None:
    """In the environment, it is found, redacted and kept from commands like a key that was there at start."""
    os.environ[provider.key_variable] = key
    if isinstance(launcher.model, ModelProcess):  # it was started with the environment as it was then
        launcher.model.set_key(provider.key_variable, key)


def usual_ports() -> str:
    return ", ".join(f"{server.port} for {server.title}" for server in LOCAL_SERVERS.values())


async def server_at(address: str) -> Server:
    answers = await asyncio.gather(
        *(asyncio.to_thread(served_models, kind, address) for kind in LOCAL_SERVERS)
    )
    for kind, models in zip(LOCAL_SERVERS, answers, strict=True):
        if models:
            return Server(local_address(kind, address), [served.model for served in models])
    raise UsageError(
        f"No server with a model answers at {address}. Start it and load one. "
        "For another kind of server, start with -m openai/NAME --api-base URL."
    )
