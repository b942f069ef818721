"""Attaches to a run, and says how to come back."""

import shlex
from collections.abc import Sequence

from agent_tui.config.settings import Settings
from agent_tui.remote import Client, Run
from agent_tui.util.text import one_line
from agent_tui.util.units import format_cost

from ..base_app import Interface
from .screen import AttachedScreen


class AttachedApp(Interface):
    main: AttachedScreen

    def __init__(self, client: Client, record: Run, settings: Settings, warnings: Sequence[str] = ()) -> None:
        """Closes the client when it ends."""
        super().__init__(settings)
        self._client = client
        self._record = record
        self._warnings += warnings
        self.main = AttachedScreen(client.address.url, self.keys, self.call_user)

    async def open_session(self) -> bool:
        self.main.prompt.recover()
        await self.main.session.attach(self._client, self._record)
        for warning in self._warnings:
            self.main.show(warning, "warning")
        for message in self.main.take_early():
            self.main.submit(message)
        return True

    async def close_session(self) -> None:
        await super().close_session()
        await self._client.close()

    def farewell(self) -> str:
        if (run := self.main.session.engine) is None:
            return ""
        state = "goes on" if run.busy else "has ended"
        if run.record.status == "waiting":
            state = "waits for an answer"
        known = f"The run {state}." if run.connection.online else "The service was out of reach."
        cost = format_cost(run.state.spent.cost_usd, run.state.spent.estimated).removeprefix("cost ")
        again = shlex.join(["agent-tui", "attach", self._client.address.url, one_line(run.id)])
        return f"Detached. {known}\nCost: {cost}\nAttach again: {again}"
