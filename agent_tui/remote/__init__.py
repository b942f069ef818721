"""A typed, async client of the service that `agent-tui serve` runs."""

from agent_tui_sessions.records import Answer

from .client import Client
from .errors import ServiceError, Unreachable
from .records import Account, Approval, Budget, Connection, Repository, Run
from .stream import Update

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
