"""`queue work` and `worker`, and the start of a background host for a run that has none."""

import argparse
import asyncio
import logging
import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, closing, nullcontext, suppress

from agent_tui.batch.runner import catch_signals
from agent_tui.cli.options import add_setting_flags
from agent_tui.cli.stop import registered
from agent_tui.config import paths, sources
from agent_tui.errors import UsageError
from agent_tui.models.client import ModelProcess
from agent_tui.runs.broker import celery_app, configured_broker, dispatch
from agent_tui.runs.heartbeat import live_hosts
from agent_tui.runs.host import Host
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import NoSuchRun
from agent_tui.util import logs
from agent_tui.util.text import one_line
from agent_tui.util.units import counted
from agent_tui.wiring.stores import chosen_store
from agent_tui_sessions.locks import locked

from ..output import say
from .status import no_host

START_SECONDS = 30
BROKER_POLL_SECONDS = 1.0


def _flag_names() -> frozenset[str]:
    parser = argparse.ArgumentParser()
    add_setting_flags(parser)
    return frozenset(vars(parser.parse_args([]))) | {"on_ask"}


RUN_SETTINGS = _flag_names()  # the settings that belong to a run, not to its host


def find_host(ledger: Ledger, lane: str, run_id: str | None, may_start: bool) -> None:
    """Makes sure that a host will take the run, starting one if allowed, and tells the user which."""
    if broker := configured_broker():
        if run_id and not dispatch(broker, run_id, lane):
            say(
                "The broker could not be told: check that it runs, and its password and certificate. "
                "Workers also look at the queue itself, so nothing is lost."
            )
        workers = live_hosts(ledger.store, lane)
        say(f"{counted(len(workers), 'worker')} can take it." if workers else no_host(lane))
        return
    # The lock makes commands that add runs at the same moment start only one host.
    with locked(paths.data_folder() / "locks" / "queue-host"):
        if hosts := live_hosts(ledger.store, lane):
            say(f"A host is at work and will take it: {', '.join(hosts)}.")
        elif may_start:
            say(_start_host(ledger, lane))
        else:
            say(no_host(lane))


def _start_host(ledger: Ledger, lane: str) -> str:
    log = logs.log_path().with_name("queue.log")
    log.parent.mkdir(mode=0o700, exist_ok=True)
    is_long = log.exists() and log.stat().st_size > logs.MAX_BYTES
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if is_long else 0), 0o600)
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agent_tui", "queue", "work", f"--lane={lane}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=_host_environment(),
            start_new_session=True,
        )
    finally:
        os.close(output)
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and not live_hosts(ledger.store, lane) and time.monotonic() < deadline:
        time.sleep(0.05)
    if process.returncode:
        return f"No host could be started; {log} says why. The run waits for `agent-tui queue work`."
    return (
        f"A background host (process {process.pid}) carries it out, and ends when nothing is queued or "
        "scheduled. `agent-tui stop` stops it."
    )


def _host_environment() -> dict[str, str]:
    """The environment without this shell's run settings, which must not apply to others' runs."""
    dropped = {sources.PREFIX + key.upper() for key in RUN_SETTINGS}
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    if environment.get("AGENT_TUI_HOME"):
        environment["AGENT_TUI_HOME"] = str(paths.data_folder())
    return environment


def run_work(ledger: Ledger, arguments: Namespace) -> None:
    serve(ledger, arguments, until_idle=not arguments.forever)


def work_from_broker(arguments: Namespace) -> None:
    """`agent-tui worker`: executes queued runs, and hears of new ones from the broker."""
    broker = configured_broker()
    if broker is None:
        raise UsageError(
            "A worker needs a broker: set AGENT_TUI_BROKER to a Redis URL, such as redis://localhost:6379/0. "
            "On one machine, `agent-tui queue work` needs none."
        )
    app = celery_app(broker)
    from agent_tui.runs.celery_worker import celery_consumer

    with closing(chosen_store()) as store:
        if not store.shared:
            say("This store is one machine's own. Set `store` to a PostgreSQL URL to take others' runs.")
        serve(
            Ledger(store),
            arguments,
            poll=BROKER_POLL_SECONDS,
            alongside=lambda host: celery_consumer(app, host),
        )


def serve(
    ledger: Ledger,
    arguments: Namespace,
    until_idle: bool = False,
    poll: float = 0.25,
    alongside: Callable[[Host], AbstractAsyncContextManager[object]] = nullcontext,
) -> None:
    """Executes queued runs until a signal, then lets steps finish. A second signal stops them."""
    model = ModelProcess.spawn()
    logs.start()
    logging.getLogger("agent_tui.runs").addHandler(_TerminalHandler())

    async def main() -> None:
        options = {"lane": arguments.lane, "lease": arguments.lease, "poll": poll}
        host = Host(ledger, model, arguments.slots, **options, on_change=lambda it: _log_status(ledger, it))
        drains: list[asyncio.Task[None]] = []

        def drain() -> None:
            first = f"Stopping, and leaving {counted(host.active, 'run')} to the next host."
            _log("No longer waiting for the steps under way." if drains else first)
            drains.append(asyncio.create_task(host.drain(0 if drains else arguments.grace)))

        catch_signals(drain)
        _log(f"Taking runs from {ledger.store.location}, {arguments.slots} at a time.")
        try:
            async with alongside(host):
                await host.serve(until_idle)
        finally:
            await model.close()
        _log("Stopped." if drains else "Nothing is queued or scheduled.")

    with registered(is_host=True):
        asyncio.run(main())


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _log(record.getMessage())


def _log(text: str) -> None:
    with suppress(OSError):  # the terminal may have gone, which is no reason to drop the runs
        say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")


def _log_status(ledger: Ledger, run_id: str) -> None:
    with suppress(NoSuchRun):
        run = ledger.get(run_id)
        detail = run.error or (run.branch if run.has_ended else None) or run.spec.title
        _log(f"{run.id} {run.status}: {one_line(detail)}")
