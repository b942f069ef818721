"""The data types of the agent's memory: drafts, stored memories and audit entries."""

import time
from dataclasses import dataclass
from typing import Literal

from ..errors import SessionError

MAX_CHARACTERS = 4000

Scope = Literal["project", "user"]
Origin = Literal["user", "agent", "document", "answer", "rejection", "correction"]
DECISIONS: tuple[Origin, ...] = ("answer", "rejection", "correction")
Action = Literal["added", "merged", "edited", "stale", "current", "expired", "removed", "forgotten"]


class BadMemory(SessionError):
    """The text cannot be saved as a memory, or the id is unknown."""


@dataclass(frozen=True)
class Draft:
    """A memory that is about to be saved."""

    text: str
    origin: Origin = "user"
    session: str = ""
    source: str = ""  # the file or URL that it comes from
    source_hash: str = ""  # empty for a page that has not been fetched yet
    expires: float | None = None
    question: str = ""  # set if the text is the user's answer to a question


@dataclass(frozen=True)
class Memory:
    """A stored memory."""

    id: str  # m12 in a project, u12 if user-wide
    scope: Scope
    revision: int  # changes with the text, and is the id of its vectors
    text: str
    origin: Origin
    session: str
    source: str
    source_hash: str
    expires: float | None
    question: str
    stale: bool
    created: float
    updated: float


@dataclass(frozen=True)
class Saved:
    """The result of saving a draft: the memory, and whether it was added, merged or edited."""

    memory: Memory
    action: Action


@dataclass(frozen=True)
class Change:
    """An entry of the audit trail."""

    memory: str
    at: float
    action: Action
    actor: str
    old_text: str


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def expiry(days: float | None) -> float | None:
    return time.time() + days * 86_400 if days else None
