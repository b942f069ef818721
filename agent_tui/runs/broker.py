"""Notifies workers of a new run through Celery on Redis, so that they need not wait for their next poll.

A message holds only a run's id, which the worker then claims in the ledger. So a duplicate or late message
does nothing, and after a lost one the worker still finds the run by polling.
"""

import logging
import os
import re
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agent_tui.config import sources
from agent_tui.errors import UsageError
from agent_tui.util.extras import require
from agent_tui_sandboxes.network.certificates import company_authorities
from agent_tui_sandboxes.secrets.redaction import guard_password

from .records import DEFAULT_LANE

if TYPE_CHECKING:
    from celery import Celery

TASK = "agent_tui.run"
_SECONDS = 2
_POLL_SECONDS = 0.2  # Celery sees that it should stop only between two waits for a message
# Celery takes the rest of a password with a bare / or ; for a host or port, and would name it in its errors.
_LOGIN = r"(?:[^\s/?#@;\[\]]*@)?"
_SERVER = r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?"
_TLS_OPTION = r"ssl_(?:ca_certs|certfile|keyfile|cert_reqs|check_hostname)=[^&#@;]+"
_URL = re.compile(
    rf"redis://{_LOGIN}{_SERVER}(?:/\d*)?"
    rf"|rediss://{_LOGIN}{_SERVER}(?:/\d*)?(?:\?{_TLS_OPTION}(?:&{_TLS_OPTION})*)?"
    rf"|redis\+socket://{_LOGIN}/[^?#@;]+(?:\?virtual_host=\d+)?"
)
_MALFORMED = (
    "`broker` must be a Redis URL, such as redis://localhost:6379/0 or rediss://:PASSWORD@HOST:PORT/0. "
    "Percent-encode any sign in the password, such as / as %2F, @ as %40 and # as %23."
)


def configured_broker() -> str | None:
    """The broker's URL. Only the user's config file or variable can set it, never a repository."""
    url = os.environ.get("AGENT_TUI_BROKER") or sources.read_file(sources.user_path()).base.values.get(
        "broker"
    )
    if not url:
        return None
    guard_password(url)
    if not _is_well_formed(url):
        raise UsageError(_MALFORMED)
    return str(url)


def _is_well_formed(url: str) -> bool:
    try:
        return bool(_URL.fullmatch(url)) and urlsplit(url).port != 0
    except ValueError:
        return False


def queue_name(lane: str) -> str:
    return f"agent-tui.{lane}"


def celery_app(broker: str) -> "Celery":
    require("workers", "celery", "redis")
    from celery import Celery

    app = Celery("agent_tui", set_as_current=False)
    app.conf.update(
        broker_read_url=broker,
        broker_write_url=broker,
        broker_connection_timeout=_SECONDS,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_connect_timeout": _SECONDS, "polling_interval": _POLL_SECONDS},
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # A worker then takes a message only when it has a free slot.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
    )
    if broker.startswith("rediss:"):  # by default Celery accepts any certificate; the URL can override
        checks = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
        app.conf.broker_use_ssl = checks | {"ssl_ca_data": "".join(company_authorities()) or None}
    return app


_sender = cache(celery_app)


def dispatch(broker: str, run_id: str, lane: str = DEFAULT_LANE) -> bool:
    """Notifies a worker, blocking for a few seconds at most.

    False if that failed, which only delays the run.
    """
    app = _sender(broker)
    from kombu.exceptions import OperationalError
    from redis import RedisError

    quick = {"max_retries": 0, "socket_timeout": _SECONDS, "socket_connect_timeout": _SECONDS}
    try:
        with app.connection_for_write(transport_options=quick) as connection:
            app.send_task(TASK, [run_id], queue=queue_name(lane), connection=connection, retry=False)
    except (OperationalError, RedisError, OSError) as error:
        logging.getLogger(__name__).info("The broker was not told of run %s: %s", run_id, error)
        return False
    return True
