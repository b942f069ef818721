"""The project's definitions, for `@` completion."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from agent_tui.util.text import one_line

from .menu import Suggestion

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine

CurrentEngine = Callable[[], "Engine | None"]

MAX_OFFERED = 8
_SHORTEST = 2


async def symbols_for(typed: str, engine: "Engine | None") -> list[Suggestion]:
    """A choice puts in the name and its place. Attaching the whole file would mostly waste the context."""
    if engine is None or len(typed) < _SHORTEST or "/" in typed:
        return []
    from agent_tui.extensions.code.extension import CodeKnowledge

    suggestions = []
    for found in await engine.extension(CodeKnowledge).complete_symbol(typed, MAX_OFFERED):
        name = one_line(found.symbol.full_name)
        place = one_line(f"{found.path}:{found.symbol.line}", 1000)
        suggestions.append(Suggestion(name, f"{found.symbol.kind}  {place}", f"`{name}` ({place}) "))
    return suggestions
