"""Runs that no terminal holds: each is a row in a ledger, carried out by whichever host claims it."""

from typing import TYPE_CHECKING

from .broker import configured_broker, dispatch
from .following import follow, settled
from .ledger import Ledger
from .records import (
    ACTIVE,
    Cancel,
    Command,
    Decide,
    NoSuchRun,
    Resume,
    RunRecord,
    RunSpec,
    RunStatus,
    Steer,
    WrongState,
)

__all__ = [
    "ACTIVE",
    "Cancel",
    "Command",
    "Decide",
    "Host",
    "Ledger",
    "NoSuchRun",
    "Resume",
    "RunRecord",
    "RunSpec",
    "RunStatus",
    "Steer",
    "WrongState",
    "configured_broker",
    "dispatch",
    "follow",
    "settled",
]

if TYPE_CHECKING:
    from .host import Host
else:

    def __getattr__(name: str) -> object:
        """A host brings the whole engine with it, which a mere list of runs should not wait for."""
        if name != "Host":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .host import Host

        return Host
