"""A store whose disk fills up."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from agent_tui_sessions.events import Event
from agent_tui_sessions.sqlite import SqliteStore

from .faults import Dice


class FaultyStore(SqliteStore):
    """It fails late in a transaction, so the real store has to roll back and to explain."""

    def __init__(self, folder: Path, dice: Dice) -> None:
        super().__init__(folder)
        self._dice = dice
        self._is_full = False
        self.has_failed = False

    def insert_events(self, session_id: str, events: Sequence[Event]) -> None:
        with self.transaction():
            super().insert_events(session_id, events)
            self._chance_it(events[0].type)

    def put_blob(self, session_id: str, data: bytes) -> str:
        with self.transaction():
            digest = super().put_blob(session_id, data)
            self._chance_it("blob")
        return digest

    def _chance_it(self, what: str) -> None:
        if not self._is_full:
            fault = self._dice.roll(f"write of {what}", ["store"])
            if fault is None:
                return
            self._dice.fired.append(fault)
            self._is_full = fault.way == "until resumed"
        self.has_failed = True
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
