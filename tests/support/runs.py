"""A ledger and a host on a scripted model that runs in this process."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from agent_tui.config import paths
from agent_tui.models.scripted import ScriptedModel
from agent_tui.runs.follow import wait_until_settled
from agent_tui.runs.host import Host
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import RunSpec
from tests.support.engines import DEFAULTS
from tests.support.obedient import Obedient


@pytest.fixture
def ledger(store):
    return Ledger(store)


@pytest.fixture
def any_ledger(any_store):
    return Ledger(any_store)


def spec_for(repo, prompt="Do the task.", settings=None, **fields):
    """Unsandboxed and in auto mode, unless the settings say otherwise."""
    fields.setdefault("repository", str(repo.path))
    return RunSpec(prompt=prompt, settings=DEFAULTS | {"mode": "auto"} | (settings or {}), **fields)


@asynccontextmanager
async def hosting(ledger, replies=None, slots=4, **options):
    """`host.model` follows the replies, or else is obedient. The host is drained on the way out."""
    model = ScriptedModel(replies) if isinstance(replies, list) else replies or Obedient()
    host = Host(ledger, model, slots, **{"poll": 0.02} | options)
    host.model = model
    serving = asyncio.create_task(host.serve())
    try:
        yield host
    finally:
        await host.drain(0)
        await serving


async def run_to_end(ledger, run, replies=None, **options):
    """Returns the run's record once it has ended or waits."""
    async with hosting(ledger, replies, **options), asyncio.timeout(120):
        return await wait_until_settled(ledger, run.id)


def logged(ledger, run, kind):
    return [event for event in ledger.store.events(run.id) if isinstance(event, kind)]


def worktrees():
    return list(paths.worktrees_folder().glob("runs/*"))
