"""Parses and runs a slash command. A failure is shown in the chat."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui.util.text import one_line
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError

from .custom import own_commands, run_own
from .host import Host, Viewer
from .registry import ALIASES, COMMANDS, SlashCommand


async def run_command(host: Host, line: str) -> None:
    name, argument = parse(line)
    with failures_shown(host):
        if name in COMMANDS or not await run_own(host, name, argument):
            await run_listed(host, line, COMMANDS, own_commands(host.engine))


async def run_listed(
    host: Viewer, line: str, commands: Mapping[str, SlashCommand], others: Iterable[str] = ()
) -> None:
    """Raises. `others` are further names that a slip of the finger may have meant."""
    name, argument = parse(line)
    command = commands.get(name)
    if command and (command.argument or not argument):
        await command.run(host, argument)
        return
    if argument:  # more than a slip of the finger would be lost
        host.set_draft(line)
    raise UsageError(
        f"/{name} takes nothing after its name." if command else _unknown(name, [*commands, *others])
    )


def parse(line: str) -> tuple[str, str]:
    """The command's own name, where it was called by another, and what follows it."""
    word, *rest = line.split(maxsplit=1)
    name = word.removeprefix("/").lower()
    return ALIASES.get(name, name), "".join(rest).strip()


async def show_detail(host: Host, seq: int = 0, step: int | None = None) -> None:
    """Opens a row of the trace, given its step or the seq of any of its events."""
    from .history import detail

    with failures_shown(host):
        await detail(host, seq, step)


def _unknown(name: str, known: list[str]) -> str:
    from difflib import get_close_matches

    aliases = [alias for alias, meant in ALIASES.items() if meant in known]
    nearest = get_close_matches(name, [*known, *aliases], n=1)
    advice = f"Did you mean /{ALIASES.get(nearest[0], nearest[0])}?" if nearest else "/help lists them."
    return f"There is no command /{one_line(name, 40)}. {advice} To send it as text, start with a space."


@contextmanager
def failures_shown(host: Viewer) -> Iterator[None]:
    try:
        yield
    except (UsageError, SessionError) as error:
        host.show(str(error), "warning")
    except (SandboxError, StoreError, OSError) as error:
        host.show(str(error), "error")
    except Exception as error:
        host.show(logs.unexpected(error), "error")
