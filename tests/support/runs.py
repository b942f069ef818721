"""A ledger and a host on a scripted model that runs in this process."""

import asyncio
from contextlib import asynccontextmanager

from agent_tui.models.scripted import ScriptedModel
from agent_tui.runs import Host, RunSpec, settled
from tests.support.engines import DEFAULTS


def spec_for(repo, prompt="Do the task.", settings=None, **fields):
    """Unsandboxed and in auto mode, unless the settings say otherwise."""
    fields.setdefault("repository", str(repo.path))
    return RunSpec(prompt=prompt, settings=DEFAULTS | {"mode": "auto"} | (settings or {}), **fields)


@asynccontextmanager
async def hosting(ledger, replies=(), slots=4, **options):
    """`host.model` is the scripted model. The host is drained on the way out."""
    model = replies if hasattr(replies, "complete") else ScriptedModel(replies)
    host = Host(ledger, model, slots, **{"poll": 0.02} | options)
    host.model = model
    serving = asyncio.create_task(host.serve())
    try:
        yield host
    finally:
        await host.drain(0)
        await serving


async def work_off(ledger, run, replies=(), **options):
    """Returns the run's record once it has ended or waits."""
    async with hosting(ledger, replies, **options), asyncio.timeout(120):
        return await settled(ledger, run.id)
