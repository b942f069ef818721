"""Sessions to go back in."""

import asyncio
from dataclasses import replace

from agent_tui.models.scripted import call
from tests.support.engines import run_turn


def sh(command, **arguments):
    return call("shell", command=command, **arguments)


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def together(*replies):
    """One reply that makes all of these calls."""
    return replace(replies[0], calls=[made for reply in replies for made in reply.calls])


def session_of(repo, replies, **options):
    """Runs a turn to its end, outside any event loop, and gives the session's id."""
    return asyncio.run(run_turn(repo, replies, **options)).id
