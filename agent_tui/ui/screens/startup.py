"""Opens a session, asking the user for whatever is missing. A screen is imported only if it is needed."""

from typing import TYPE_CHECKING, Any, NamedTuple

from textual.app import App

from agent_tui.errors import NoModel
from agent_tui_sandboxes.errors import SandboxUnavailable

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine
    from agent_tui.wiring import Launcher


class Opened(NamedTuple):
    engine: "Engine"
    draft: str = ""  # what the demo would like the user to send


async def open_engine(app: App[Any], launcher: "Launcher", session_id: str | None = None) -> Opened | None:
    """None if the user would rather quit."""
    if launcher.untrusted:
        from .safety import ask_about_trust

        if await ask_about_trust(app, launcher.untrusted):
            launcher.trust()
    overrides: dict[str, Any] = {}
    is_demo = False
    while True:
        try:
            if is_demo:
                from agent_tui.demo import PROMPT

                return Opened(await launcher.open_demo(**overrides), PROMPT)
            return Opened(await launcher.open(session_id, **overrides))
        except NoModel as error:
            from .setup import DEMO, set_up

            changes = await set_up(app, launcher, str(error))
            is_demo = changes is DEMO
        except SandboxUnavailable as error:
            from .safety import ask_about_sandbox

            changes = await ask_about_sandbox(app, str(error), launcher.settings.mode)
        if changes is None:
            return None
        overrides |= changes


async def pick_session(app: App[Any], launcher: "Launcher", current: str = "", query: str = "") -> str | None:
    from .sessions import SessionPicker

    info = await app.push_screen_wait(SessionPicker(launcher.store, launcher.project, current, query))
    return info.id if info else None
