"""The ways into the commands. None of them raises: a failure is shown in the chat."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_tui import logs
from agent_tui.errors import UsageError
from agent_tui.text import one_line
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError

from .custom import own_commands, run_own
from .host import Host
from .registry import ALIASES, COMMANDS


async def run_command(host: Host, line: str) -> None:
    word, *rest = line.split(maxsplit=1)
    name = word.removeprefix("/").lower()
    with _failures_shown(host):
        command = COMMANDS.get(ALIASES.get(name, name))
        if command is None and await run_own(host, name, "".join(rest).strip()):
            return
        if command is None or (rest and not command.argument):
            if rest:  # more than a slip of the finger would be lost
                host.set_draft(line)
            raise UsageError(f"/{name} takes nothing after its name." if command else _unknown(host, name))
        await command.run(host, "".join(rest).strip())


async def rewind(host: Host) -> None:
    await run_command(host, "/rewind")


async def show_detail(host: Host, seq: int = 0, step: int | None = None) -> None:
    """Opens a row of the trace, given its step or the seq of any of its events."""
    from .travel import detail

    with _failures_shown(host):
        await detail(host, seq, step)


def _unknown(host: Host, name: str) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(name, [*COMMANDS, *ALIASES, *own_commands(host.engine)], n=1)
    advice = f"Did you mean /{ALIASES.get(nearest[0], nearest[0])}?" if nearest else "/help lists them."
    return f"There is no command /{one_line(name, 40)}. {advice} To send it as text, start with a space."


@contextmanager
def _failures_shown(host: Host) -> Iterator[None]:
    try:
        yield
    except (UsageError, SessionError) as error:
        host.show(str(error), "warning")
    except (SandboxError, StoreError, OSError) as error:
        host.show(str(error), "error")
    except Exception as error:
        host.show(logs.unexpected(error), "error")
