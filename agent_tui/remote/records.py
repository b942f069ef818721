"""The service's responses. Fields that a later version adds are ignored."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from agent_tui_sessions.events import ApprovalRequested
from agent_tui_sessions.records import Record

ACTIVE = ("queued", "running", "waiting")


class Run(Record):
    """A task given to the agent, and its progress."""

    id: str
    repository: str
    title: str
    prompt: str
    status: str  # queued, running, waiting, done, failed, limit, check_failed or cancelled
    created: float  # Unix time
    updated: float
    steps: int
    cost_usd: float | None  # None where the model's price is unknown
    branch: str | None = None
    base: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    result: dict[str, Any] | None = None  # the result object of a batch run

    @property
    def active(self) -> bool:
        """An active run can be steered or cancelled; any other can be resumed."""
        return self.status in ACTIVE


class Approval(Record):
    """A request that waits for a decision."""

    request: ApprovalRequested
    refusal: str | None = None  # why the operator's rules let you only reject it


class Repository(Record):
    """A repository in which you may start runs, and the choices that it allows."""

    name: str
    description: str = ""
    mode: str
    modes: list[str]
    models: list[str]
    bases: list[str]


class Budget(Record):
    """What you may spend in any period of `days`, and how much of it is used."""

    usd: float
    days: float
    spent_usd: float
    reserved_usd: float
    left_usd: float


class Account(Record):
    """Your user name and limits."""

    user: str
    budget: Budget | None = None
    active_runs: int
    max_active_runs: int | None = None


@dataclass(frozen=True)
class Connection:
    """Tells that a stream's connection was lost, or is back."""

    online: bool
    problem: str = ""
    retry_in: float = 0.0  # seconds
