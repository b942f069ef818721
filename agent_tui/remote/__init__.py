"""A typed, async client of the service that `agent-tui serve` runs."""

from agent_tui_sessions.records import Answer

from .client import Client
from .records import Account, Approval, Budget, Connection, Repository, Run
from .stream import Update
from .transport import ServiceError, Unreachable

__all__ = [
    "Account",
    "Answer",
    "Approval",
    "Budget",
    "Client",
    "Connection",
    "Repository",
    "Run",
    "ServiceError",
    "Unreachable",
    "Update",
]
