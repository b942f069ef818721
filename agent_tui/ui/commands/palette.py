"""Offers the slash commands in the command palette of a screen that is a `Host`."""

from collections.abc import Callable
from typing import cast

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from .dispatch import run_command
from .host import Host
from .registry import COMMANDS, SUMMARIES


class SlashCommands(Provider):
    async def discover(self) -> Hits:
        for name in COMMANDS:
            yield DiscoveryHit(_row(name), self._runner(name), text=name)

    async def search(self, query: str) -> Hits:
        words = query.lower().removeprefix("/")
        matcher = self.matcher(words)
        for name, summary in SUMMARIES.items():
            score = (words == name) * 100 + matcher.match(name) + 0.1 * (words in summary.lower())
            if score:
                yield Hit(score, _row(name), self._runner(name), text=name)

    def _runner(self, name: str) -> Callable[[], object]:
        screen = self.screen
        return lambda: screen.run_worker(run_command(cast(Host, screen), f"/{name}"))


def _row(name: str) -> Content:
    return Content.assemble(f"/{name:<13}", (SUMMARIES[name], "not bold $text-muted"))
