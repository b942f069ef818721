"""`queue work`, and the life of a host's process."""

import asyncio
import logging
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from agent_tui.batch.runner import catch_signals
from agent_tui.cli.stop import registered
from agent_tui.models.client import ModelProcess
from agent_tui.runs.host import Host
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import NoSuchRun
from agent_tui.util import logs
from agent_tui.util.text import one_line
from agent_tui.util.units import counted

from .status import say


def run_work(ledger: Ledger, arguments: Namespace) -> None:
    serve(ledger, arguments, until_idle=not arguments.forever)


def serve(
    ledger: Ledger,
    arguments: Namespace,
    until_idle: bool = False,
    poll: float = 0.25,
    beside: Callable[[Host], AbstractAsyncContextManager[object]] = nullcontext,
) -> None:
    """Until a signal drains the host. A second one stops the steps under way."""
    model = ModelProcess.spawn()
    logs.start()
    logging.getLogger("agent_tui.runs").addHandler(_Telling())

    async def main() -> None:
        options = {"lane": arguments.lane, "lease": arguments.lease, "poll": poll}
        host = Host(ledger, model, arguments.slots, **options, on_change=lambda it: _tell_of(ledger, it))
        drains: list[asyncio.Task[None]] = []

        def drain() -> None:
            first = f"Stopping, and leaving {counted(host.active, 'run')} to the next host."
            _tell("No longer waiting for the steps under way." if drains else first)
            drains.append(asyncio.create_task(host.drain(0 if drains else arguments.grace)))

        catch_signals(drain)
        _tell(f"Taking runs from {ledger.store.location}, {arguments.slots} at a time.")
        try:
            async with beside(host):
                await host.serve(until_idle)
        finally:
            await model.close()
        _tell("Stopped." if drains else "Nothing is queued or scheduled.")

    with registered(is_host=True):
        asyncio.run(main())


class _Telling(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.getMessage())


def _tell(text: str) -> None:
    with suppress(OSError):  # the terminal may have gone, which is no reason to drop the runs
        say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")


def _tell_of(ledger: Ledger, run_id: str) -> None:
    with suppress(NoSuchRun):
        run = ledger.get(run_id)
        detail = run.error or (run.branch if run.has_ended else None) or run.spec.title
        _tell(f"{run.id} {run.status}: {one_line(detail)}")
