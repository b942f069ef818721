"""Tells the user which extra to install, before an import would fail."""

from importlib.util import find_spec

from agent_tui.errors import UsageError


def require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(
            f"This needs the `{extra}` extra. Reinstall agent-tui with it, as `agent-tui[{extra}]`."
        )
