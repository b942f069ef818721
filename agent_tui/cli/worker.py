"""`agent-tui worker`: a host that a broker tells of new runs."""

import argparse
from contextlib import closing

from .queue import add_host_flags

POLL_SECONDS = 1.0


def configure_worker(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It needs the settings `broker` (Redis) and, across machines, `store` (PostgreSQL)."
    add_host_flags(parser, grace=25)


def run_worker(arguments: argparse.Namespace) -> int:
    from agent_tui.errors import UsageError
    from agent_tui.runs.broker import celery_app, configured_broker
    from agent_tui.runs.ledger import Ledger
    from agent_tui.wiring.stores import chosen_store

    broker = configured_broker()
    if broker is None:
        raise UsageError(
            "A worker needs a broker: set AGENT_TUI_BROKER to a Redis URL, such as redis://localhost:6379/0. "
            "On one machine, `agent-tui queue work` needs none."
        )
    app = celery_app(broker)
    from agent_tui.runs.celery_worker import celery_consumer

    from .queue.status import say
    from .queue.workers import serve

    with closing(chosen_store()) as store:
        if not store.shared:
            say("This store is one machine's own. Set `store` to a PostgreSQL URL to take others' runs.")
        serve(Ledger(store), arguments, poll=POLL_SECONDS, beside=lambda host: celery_consumer(app, host))
    return 0
