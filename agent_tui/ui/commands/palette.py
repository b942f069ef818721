"""Lists the slash commands in Textual's command palette."""

from collections.abc import Callable, Mapping
from typing import Protocol, cast

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content


class _Commands(Protocol):
    @property
    def summaries(self) -> Mapping[str, str]: ...

    async def run_command(self, line: str) -> None: ...


class CommandProvider(Provider):
    """Offers the commands of the screen that opened the palette."""

    @property
    def _commands(self) -> _Commands:
        return cast(_Commands, self.screen)

    async def discover(self) -> Hits:
        for name, summary in self._commands.summaries.items():
            yield DiscoveryHit(_row(name, summary), self._runner(name), text=name)

    async def search(self, query: str) -> Hits:
        words = query.lower().removeprefix("/")
        matcher = self.matcher(words)
        for name, summary in self._commands.summaries.items():
            score = (words == name) * 100 + matcher.match(name) + 0.1 * (words in summary.lower())
            if score:
                yield Hit(score, _row(name, summary), self._runner(name), text=name)

    def _runner(self, name: str) -> Callable[[], object]:
        screen, commands = self.screen, self._commands
        return lambda: screen.run_worker(commands.run_command(f"/{name}"))


def _row(name: str, summary: str) -> Content:
    return Content.assemble(f"/{name:<13}", (summary, "not bold $text-muted"))
