"""The app and the screen of `agent-tui attach`."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256

from agent_tui.config import paths, sources
from agent_tui.config.settings import Settings
from agent_tui.errors import UsageError
from agent_tui.remote import Client, Run
from agent_tui.ui.chat.entries import Welcome
from agent_tui.ui.commands.dispatch import failures_shown, parse, run_listed
from agent_tui.ui.keys import KeyMap
from agent_tui.ui.panes import Panes
from agent_tui.ui.screens.detail import describe_row
from agent_tui.ui.session_screen import SessionScreen
from agent_tui.util.text import one_line
from agent_tui.util.units import format_cost

from ..base_app import BaseApp
from ..commands.registry import COMMANDS as LOCAL
from ..prompt.widget import Prompt
from ..screens.dialog import Reader
from .commands import COMMANDS
from .session import AttachedRun, AttachedSession


class AttachedScreen(SessionScreen[AttachedRun]):
    """The screen of a run on a service."""

    QUITTING = "detaches; the run goes on"
    session: AttachedSession

    def __init__(self, url: str, keys: KeyMap, alert_user: Callable[[str], None]) -> None:
        history = f"service-{sha256(url.encode()).hexdigest()[:16]}"
        panes = Panes(Prompt(None, lambda: paths.project_folder(history), self.summaries), keys, "")
        panes.chat.transcript.add(Welcome(url))
        super().__init__(panes, AttachedSession(panes, alert_user), keys)

    @property
    def summaries(self) -> Mapping[str, str]:
        return {name: command.summary for name, command in COMMANDS.items()}

    async def run_command(self, line: str) -> None:
        name, _ = parse(line)
        with failures_shown(self):
            if name in LOCAL and name not in COMMANDS:
                raise UsageError(
                    f"/{name} is only for sessions on this machine. /help lists what works here."
                )
            await run_listed(self, line, COMMANDS)

    async def show_detail(self, seq: int, step: int | None) -> None:
        run = self.engine
        title, blocks = describe_row(run.state, seq, step, lambda step: run.output.get(step, ""))
        await self.app.push_screen_wait(Reader(title, blocks))

    def save_setting(self, key: str, value: object) -> None:
        sources.save_setting(key, value)

    def action_cycle_mode(self) -> None:
        self.panes.activity.hint("The mode of a run on a service is set when it starts")


class AttachedApp(BaseApp):
    """The app that `agent-tui attach` runs."""

    main: AttachedScreen

    def __init__(self, client: Client, record: Run, settings: Settings, warnings: Sequence[str] = ()) -> None:
        """The app closes `client` on exit."""
        super().__init__(settings)
        self._client = client
        self._record = record
        self._warnings += warnings
        self.main = AttachedScreen(client.address.url, self.keys, self.alert_user)

    async def open_session(self) -> bool:
        self.main.prompt.recover()
        await self.main.session.attach(self._client, self._record)
        for warning in self._warnings:
            self.main.show(warning, "warning")
        for message in self.main.take_early_messages():
            self.main.submit(message)
        return True

    async def close_session(self) -> None:
        await super().close_session()
        await self._client.close()

    def exit_message(self) -> str:
        if (run := self.main.session.engine) is None:
            return ""
        state = "goes on" if run.busy else "has ended"
        if run.record.status == "waiting":
            state = "waits for an answer"
        known = f"The run {state}." if run.connection.online else "The service was out of reach."
        cost = format_cost(run.state.spent.cost_usd, run.state.spent.estimated).removeprefix("cost ")
        again = shlex.join(["agent-tui", "attach", self._client.address.url, one_line(run.id)])
        return f"Detached. {known}\nCost: {cost}\nAttach again: {again}"
