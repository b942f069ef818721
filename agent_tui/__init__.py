"""A terminal coding agent that works in a sandbox and never loses your work.

Public are the names in `__all__`, here and in `agent_tui.remote` and `agent_tui.testbed`, and those that
plugins need, which docs/python-api.md lists. Anything else may change without notice.
"""

__version__ = "0.2.0"
__all__ = [
    "Approval",
    "Event",
    "Notice",
    "Result",
    "Run",
    "Text",
    "ToolFinished",
    "ToolStarted",
    "UsageError",
    "resume",
    "start",
]

TYPE_CHECKING = False  # type checkers take it for true; importing `typing` would slow every start
if TYPE_CHECKING:
    from .api import Approval, Event, Notice, Result, Run, Text, ToolFinished, ToolStarted, resume, start
    from .errors import UsageError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
