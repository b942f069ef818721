"""A run's specification, its record, and the commands that it accepts."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from agent_tui.errors import UsageError
from agent_tui_sessions.records import Answer, Mode, Record

RunStatus = Literal["queued", "running", "waiting", "done", "failed", "limit", "check_failed", "cancelled"]
ACTIVE: tuple[RunStatus, ...] = ("queued", "running", "waiting")
DEFAULT_LANE = "default"
MAX_PROMPT_CHARACTERS = 2_000_000


class NoSuchRun(UsageError):
    """No run or schedule has that id, or none that this owner may see."""


class WrongState(UsageError):
    """The command does not apply to a run with this status."""


class RunSpec(Record):
    """What a run is asked to do. It is stored as JSON."""

    v: Literal[1] = 1
    repository: str  # the absolute path of a checkout, or a git URL
    prompt: str
    owner: str = ""  # empty for the user of this machine
    settings: dict[str, Any] = Field(default_factory=dict)  # trusted like flags: check them first
    base: str | None = None  # a branch, tag or commit; else the repository's HEAD when the run starts
    start: str = "."  # the folder in the repository to start in
    not_before: float | None = None
    attended: bool = False  # whether a person is there to answer questions
    make_branch: bool = True  # else the work is only kept in the ledger
    lane: str = DEFAULT_LANE  # only a host of this lane takes it
    labels: dict[str, str] = Field(default_factory=dict)  # free for the caller to use

    @property
    def title(self) -> str:
        return self.prompt.strip().partition("\n")[0][:200]


class RunRecord(Record):
    """A run as the ledger has it: its spec, status and result."""

    id: str  # also the id of its session
    spec: RunSpec
    status: RunStatus
    created: float
    updated: float
    steps: int = 0
    cost_usd: float | None = 0.0
    result: dict[str, Any] | None = None  # as a batch run gives it, from when the run last stopped
    error: str | None = None
    base_commit: str | None = None
    commit: str | None = None  # the work so far; None while there is none
    branch: str | None = None
    host: str | None = None  # the host that is executing it now
    attempts: int = 0  # how often a host has claimed it
    crashes: int = 0  # how often its host was lost, since it was added or resumed
    schedule: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status not in ACTIVE


@dataclass(frozen=True)
class Steer:
    """A message that reaches the model before its next step."""

    text: str


@dataclass(frozen=True)
class Decide:
    """The answer to an approval request."""

    request_seq: int
    answer: Answer
    mode: Mode | None = None  # the mode to continue in, with an approved plan


@dataclass(frozen=True)
class Cancel:
    """Stops the run. Its work is kept, and it can be resumed."""


@dataclass(frozen=True)
class Resume:
    """Queues an ended run again: with a new prompt, or else with its unfinished turn."""

    prompt: str | None = None
    settings: dict[str, Any] | None = None  # these override the run's own


Command = Steer | Decide | Cancel | Resume


def spending_profile(owner: str) -> str:
    """The profile under which an owner's spending and memory are kept."""
    return f"owner:{owner}" if owner else "default"


def check_prompt(text: str) -> None:
    if not text.strip():
        raise UsageError("The message is empty. Say what you want done.")
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise UsageError(f"A message can have {MAX_PROMPT_CHARACTERS:,} characters. Put the rest in a file.")
