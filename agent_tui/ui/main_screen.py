"""The screen of a session on this machine, and what slash commands may ask of it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from agent_tui.config.settings import describe_mode
from agent_tui.errors import ResumeElsewhere, UsageError
from agent_tui_sessions.records import Mode

from .chat.entries import Welcome
from .commands.custom import Summaries
from .commands.dispatch import run_command, show_detail
from .commands.registry import SUMMARIES
from .keys import KeyMap
from .local_session import LocalSession, place_of
from .panes import Panes
from .prompt.widget import Prompt
from .session_screen import SessionScreen

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine  # noqa: F401 (named in the base class)
    from agent_tui.wiring.launcher import Launcher

# What a new session takes over from the one before.
_KEPT = {"model", "api_base", "context_window", "effort", "tool_calls", "small_model", "mode", "sandbox"}
_NEXT_MODE: dict[Mode, Mode] = {"ask": "edit", "edit": "auto", "auto": "plan", "plan": "ask"}


class MainScreen(SessionScreen["Engine"]):
    session: LocalSession

    def __init__(self, launcher: "Launcher", keys: KeyMap, call_user: Callable[[str], None]) -> None:
        prompt = Prompt(
            launcher.workspace,
            lambda: launcher.folder,
            Summaries(lambda: self.session.engine),
            lambda: self.session.engine,
        )
        # While a question about trust is still to come, the screen should not look ready.
        panes = Panes(prompt, keys, "" if launcher.untrusted else launcher.settings.model or "")
        panes.chat.transcript.add(Welcome(place_of(launcher.workspace.root)))
        super().__init__(panes, LocalSession(panes, call_user), keys)
        self.launcher = launcher

    @property
    def summaries(self) -> Mapping[str, str]:
        return SUMMARIES

    async def run_command(self, line: str) -> None:
        await run_command(self, line)

    async def show_detail(self, seq: int, step: int | None) -> None:
        await show_detail(self, seq, step)

    def stop_before_quitting(self) -> None:
        if not self.panes.approval.request:  # that one stays open for whoever resumes
            self.session.interrupt()

    def save_setting(self, key: str, value: object) -> None:
        self.launcher.save_setting(key, value)

    async def switch_session(self, session_id: str | None) -> None:
        from .screens.startup import is_elsewhere

        if self.session.is_demo:
            raise UsageError("The demo has only this session. Quit, and run `agent-tui` for your own.")
        if session_id == self.engine.id:
            return
        if session_id and is_elsewhere(self.launcher, session_id):
            self.app.exit(ResumeElsewhere(session_id))
        else:
            kept = {} if session_id else self.engine.settings.model_dump(include=_KEPT, exclude_none=True)
            await self.session.attach(await self.launcher.open(session_id, **kept))
            if self.engine.state.approvals:
                self.engine.carry_on()

    def action_cycle_mode(self) -> None:
        mode = _NEXT_MODE[self.engine.settings.mode]
        self.engine.set_mode(mode)
        self.panes.activity.hint(f"{mode} · {describe_mode(mode, self.engine.status().sandbox_kind)}")
        self.session.settle()
