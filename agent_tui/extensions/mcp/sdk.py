"""The SDK is an extra, and takes over a second to import."""

import asyncio
from importlib import import_module

from agent_tui.errors import UsageError

NEEDS_LOGIN = "it needs a login"


def require_sdk(module: str) -> None:
    """Imports one of our modules that needs the SDK."""
    try:
        import_module(module)
    except ImportError as error:
        raise UsageError("MCP needs the `mcp` extra: pip install 'agent-tui[mcp]'.") from error


async def load_sdk(name: str) -> None:
    """Afterwards, importing that module of this package is instant."""
    await asyncio.to_thread(require_sdk, f"{__package__}.{name}")
