"""`agent-tui attach`: opens a run of a service in the interface."""

import argparse
import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import aclosing
from typing import TYPE_CHECKING

from agent_tui.errors import UsageError
from agent_tui.util.text import one_line

if TYPE_CHECKING:
    from agent_tui.config.settings import Settings
    from agent_tui.remote import Client, Run
    from agent_tui.remote.address import Address

SEARCHED = 1_000  # of the newest runs, for the start of an id
LISTED = 10


def configure_attach(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The token is taken from AGENT_TUI_TOKEN or the system keyring, or else asked for without echo. "
        "Quitting leaves the run going."
    )
    parser.add_argument("url", metavar="URL", help="the service's address, or the dashboard's link to a run")
    parser.add_argument("id", metavar="ID", nargs="?", help="the run's id, or the start of it")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--remember", action="store_true", help="keep the token in the system keyring")
    action.add_argument("--forget", action="store_true", help="only remove this service's token from there")


def run_attach(arguments: argparse.Namespace) -> int:
    from agent_tui.remote import Client
    from agent_tui.remote import address as tokens
    from agent_tui.remote.address import Address

    address = Address.parse(arguments.url)
    if arguments.forget:
        tokens.remove_token(address.url)
        print(f"Removed the token for {address.url} from the system keyring.")
        return 0
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        raise UsageError("The interface needs a terminal. In a script, use agent_tui.remote or the routes.")
    settings = _own_settings()
    warnings = []
    if address.is_exposed:
        warnings.append(f"{address.url} is plain http: others on the network can read the token and the run.")
        print(f"Warning: {warnings[0]} Use https or an SSH tunnel.", file=sys.stderr)
    token, run = _sign_in(address, arguments.id or address.run_id)
    if arguments.remember and not tokens.save_token(address.url, token):
        warnings.append(f"The token was not saved: no system keyring is unlocked. Set {tokens.VARIABLE}.")

    from agent_tui.ui.attached.app import AttachedApp

    return AttachedApp(Client(address.url, token), run, settings, warnings).run_to_the_end()


def _own_settings() -> "Settings":
    """The user's settings, for the theme and key bindings. The current folder's config is not read."""
    from agent_tui.config import paths
    from agent_tui.config.loader import load_config

    return load_config(paths.config_folder(), {}, batch=False).settings


def _sign_in(address: "Address", wanted: str | None) -> tuple[str, "Run"]:
    import asyncio

    from agent_tui.remote import ServiceError
    from agent_tui.remote import address as tokens

    for source, token in _tokens(address.url):
        try:
            return token, asyncio.run(_find(address.url, token, wanted))
        except ServiceError as error:
            if error.status != 401:
                raise
            problem = f"{address.url} refused the token from {source}. {error}"
            if source != "the keyring":
                raise UsageError(problem) from error
            print(f"{problem} With --remember, the next one replaces it.", file=sys.stderr)
    raise UsageError(f"No token was given. Type it at the prompt, or set {tokens.VARIABLE}.")


def _tokens(url: str) -> Iterator[tuple[str, str]]:
    """Yields (source, token) for each token to try, in order."""
    from agent_tui.remote import address as tokens

    # Taken out, so that the editor and the clipboard's programs do not inherit it.
    if token := os.environ.pop(tokens.VARIABLE, "").strip():
        yield tokens.VARIABLE, token
    if token := tokens.stored_token(url) or "":
        yield "the keyring", token
    try:
        if token := getpass.getpass(f"Token for {url} (hidden): ").strip():
            yield "the prompt", token
    except EOFError:
        raise KeyboardInterrupt from None


async def _find(url: str, token: str, wanted: str | None) -> "Run":
    from agent_tui.remote import Client, ServiceError

    async with Client(url, token) as client:
        try:
            await client.me()
        except ServiceError as error:
            if error.code != "not_found":
                raise
            raise UsageError(f"There is no service at {url}. Check the path in the address.") from error
        try:
            return await (client.get(wanted) if wanted else _search(client, ""))
        except ServiceError as error:
            if error.code not in ("not_found", "invalid") or not wanted:
                raise
            return await _search(client, wanted)


async def _search(client: "Client", start: str) -> "Run":
    """Finds a run by the start of its id, since the service takes only whole ids."""
    recent: list[Run] = []
    async with aclosing(client.runs()) as runs:
        async for run in runs:
            recent.append(run)
            if len(recent) == (SEARCHED if start else LISTED):
                break
    matches = [run for run in recent if start and run.id.startswith(start)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = "More than one run's id starts like that:"
    elif not recent:
        problem = f"You have no runs at {client.address.url}. Start one in the dashboard there."
    else:
        # The id is not repeated, in case it is a token that was pasted in the wrong place.
        problem = f"{'You have no run with that id' if start else 'Give the id of a run'}. Your newest are:"
    rows = [one_line(f"{run.id} · {run.status} · {run.title}", 100) for run in (matches or recent)[:LISTED]]
    raise UsageError("\n  ".join([problem, *rows]))
