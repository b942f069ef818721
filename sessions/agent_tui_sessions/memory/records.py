"""The values that memory deals in."""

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
    """What was given cannot be remembered, or names no memory."""


@dataclass(frozen=True)
class Draft:
    text: str
    origin: Origin = "user"
    session: str = ""
    source: str = ""  # the file or URL that it rests on
    source_hash: str = ""  # empty for a page that has not been fetched yet
    expires: float | None = None
    question: str = ""  # what an answer is the answer to


@dataclass(frozen=True)
class Memory:
    id: str  # m12 in a project, u12 if user-wide
    scope: Scope
    revision: int  # new with each change of the text; vectors are filed under it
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
    memory: Memory
    action: Action


@dataclass(frozen=True)
class Change:
    """A line of the audit trail."""

    memory: str
    at: float
    action: Action
    actor: str
    old_text: str


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def expiry(days: float | None) -> float | None:
    return time.time() + days * 86_400 if days else None
