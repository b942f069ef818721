"""The interface of sessions on this machine."""

from typing import TYPE_CHECKING

from agent_tui.util.units import format_cost

from .base_app import BaseApp
from .main_screen import MainScreen
from .startup import Start, open_first_session

if TYPE_CHECKING:
    from agent_tui.wiring.launcher import Launcher


class AgentApp(BaseApp):
    main: MainScreen

    def __init__(self, launcher: "Launcher", start: Start | None = None) -> None:
        super().__init__(launcher.settings)
        self._start = start or Start()
        self.main = MainScreen(launcher, self.keys, self.call_user)

    async def open_session(self) -> bool:
        return await open_first_session(self.main, self._start, self._warnings)

    async def close_session(self) -> None:
        await super().close_session()
        await self.main.launcher.close()

    def farewell(self) -> str:
        """The cost, and the command that resumes."""
        session = self.main.session
        if session.is_demo:
            return "That was the scripted demo. Run `agent-tui` in a repository of your own."
        if session.engine is None or session.engine.state.turn is None:
            return ""
        spent = session.engine.state.spent
        cost = "unknown" if spent.cost_usd is None else format_cost(spent.cost_usd, spent.estimated)
        return f"Cost: {cost}\nResume: agent-tui -r {session.engine.id}"


def run_tui(
    launcher: "Launcher",
    prompt: str | None = None,
    session_id: str | None = None,
    pick: bool = False,
    demo: bool = False,
) -> int:
    return AgentApp(launcher, Start(prompt, session_id, pick, demo)).run_to_the_end()
