"""What slash commands need of the main screen."""

from typing import TYPE_CHECKING, Any, Protocol

from agent_tui.core.event_text import Level
from agent_tui.errors import UsageError

from ..blocks import Block

if TYPE_CHECKING:
    from textual.app import App

    from agent_tui.core.engine import Engine
    from agent_tui.wiring.launcher import Launcher

    from ..panes import SessionView


class CommandScreen(Protocol):
    """Enough for the commands that work wherever the engine runs."""

    @property
    def app(self) -> "App[Any]": ...

    @property
    def engine(self) -> "SessionView": ...

    def show(self, content: str | Block, level: Level = "info") -> None:
        """Adds to the chat something that is no part of the session. A string stays text."""

    def send(self, text: str) -> None:
        """Sends a message as if the user had typed it."""

    def set_draft(self, text: str) -> None: ...

    def copy_text(self, text: str) -> None: ...

    def key_help(self) -> list[tuple[str, str]]:
        """Each key, as it is mapped now, and what it does."""

    def save_setting(self, key: str, value: object) -> None: ...

    def quit(self) -> None: ...


class LocalCommandScreen(CommandScreen, Protocol):
    """The screen of a session on this machine."""

    @property
    def launcher(self) -> "Launcher": ...

    @property
    def engine(self) -> "Engine": ...

    async def switch_session(self, session_id: str | None) -> None:
        """None starts a new session. If this raises, the old one is still open."""


def require_idle(screen: CommandScreen) -> None:
    if screen.engine.busy:
        raise UsageError("The agent is still working. Wait for it, or interrupt it with Esc.")
