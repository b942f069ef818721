"""Offers the slash commands in the command palette of a session's screen."""

from collections.abc import Callable
from typing import Any, cast

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from agent_tui.ui.session_screen import SessionScreen


class SlashCommands(Provider):
    @property
    def _host(self) -> SessionScreen[Any]:
        return cast(SessionScreen[Any], self.screen)

    async def discover(self) -> Hits:
        for name, summary in self._host.summaries.items():
            yield DiscoveryHit(_row(name, summary), self._runner(name), text=name)

    async def search(self, query: str) -> Hits:
        words = query.lower().removeprefix("/")
        matcher = self.matcher(words)
        for name, summary in self._host.summaries.items():
            score = (words == name) * 100 + matcher.match(name) + 0.1 * (words in summary.lower())
            if score:
                yield Hit(score, _row(name, summary), self._runner(name), text=name)

    def _runner(self, name: str) -> Callable[[], object]:
        host = self._host
        return lambda: host.run_worker(host.run_command(f"/{name}"))


def _row(name: str, summary: str) -> Content:
    return Content.assemble(f"/{name:<13}", (summary, "not bold $text-muted"))
