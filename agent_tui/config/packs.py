"""Policy packs: named layers of ordinary settings, which only ever tighten."""

from typing import Any

from . import sources, trust
from .settings import Settings
from .sources import Layer

PACKS: dict[str, dict[str, Any]] = {
    "strict": {
        "mode": "ask",
        "ask": ["shell(*)", "write(**)", "net(*)", "mcp__*"],
        "deny": ["host(*)", "publish_port"],
    },
    "ci": {
        "on_ask": "deny",
        "deny": ["host(*)", "publish_port", "shell(git push*)"],
        "max_steps": 200,
        "max_time": 1800,
    },
}


def layers(others: Settings) -> list[Layer]:
    """The chosen pack, less whatever the other settings already hold tighter."""
    if others.policy is None:
        return []
    pack = sources.checked(f"the {others.policy} policy", PACKS[others.policy])
    kept = {key: value for key, value in pack.values.items() if _tightens(key, value, others)}
    return [Layer(pack.source, kept)]


def _tightens(key: str, value: Any, others: Settings) -> bool:
    return (key, value) == ("on_ask", "deny") or trust.tightens(key, value, others)
