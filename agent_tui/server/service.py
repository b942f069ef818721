"""The state that all requests share, and the FastAPI dependencies that give it to routes."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from agent_tui.runs.ledger import Ledger

from .auth import Authenticator, Keys
from .config import ServerConfig
from .errors import Refusal
from .metrics import Metrics
from .streams import Streams
from .user_runs import UserRuns


class Service:
    """The state of a running service."""

    def __init__(self, config: ServerConfig, ledger: Ledger, wake: Callable[[str], None]) -> None:
        self.config = config
        self.ledger = ledger
        self.wake = wake
        self.keys = Keys(ledger.store)
        self.authenticator = Authenticator(self.keys, config.jwt)
        self.metrics = Metrics()
        self.streams = Streams(config, ledger, self.authenticator, self.metrics)
        self.is_draining = False

    def require_open(self) -> None:
        if self.is_draining:
            raise Refusal("unavailable", "The service is shutting down. Try again once it is back.")


# Both are async only so that FastAPI does not run them in a thread.
async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


async def _caller_runs(connection: HTTPConnection, service: "CurrentService") -> UserRuns:
    return UserRuns(connection.state.caller.user, service.config, service.ledger, service.wake)


CurrentService = Annotated[Service, Depends(_service)]
CallerRuns = Annotated[UserRuns, Depends(_caller_runs)]
