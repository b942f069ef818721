"""The Celery worker, whose only task offers a run to this process's `Host`."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from celery import Celery
from celery.worker import state

from .broker import TASK, queue_name
from .host import Host

STOP_SECONDS = 3


class _BrokerWarnings(logging.Handler):
    """Logs Celery's warnings about its broker. Only the first line, which has no password in it."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger(__name__).warning("Broker: %s", record.getMessage().strip().partition("\n")[0])


@asynccontextmanager
async def celery_consumer(app: Celery, host: Host) -> AsyncIterator[None]:
    """Runs the worker during the block, in threads of its own. Call it on the host's event loop."""
    loop = asyncio.get_running_loop()

    @app.task(name=TASK, shared=False)
    def run_task(run_id: Any) -> None:
        if isinstance(run_id, str):
            asyncio.run_coroutine_threadsafe(host.offer(run_id), loop).result()

    app.set_default()  # where the pool's threads look for the task
    logging.getLogger("celery.worker.consumer").addHandler(_BrokerWarnings(logging.WARNING))
    worker = app.WorkController(
        pool_cls="threads",
        concurrency=host.slots,
        queues=[queue_name(host.lane)],
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    thread = threading.Thread(target=worker.start, name="celery", daemon=True)
    thread.start()
    try:
        yield
    finally:
        state.should_stop = 0  # type: ignore[assignment]
        await asyncio.to_thread(thread.join, STOP_SECONDS)  # its tasks need the loop in order to end
        if not thread.is_alive():
            state.should_stop = None
