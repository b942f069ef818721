"""A sub-agent's log, kept inside its parent's.

One log means one lock and one commit. Whatever forks, exports or deletes a session takes its sub-agents
along.
"""

import time
from dataclasses import replace

from .events import Delegated, OwnEvent
from .journal import E, Journal
from .state import State


class NestedJournal(Journal):
    def __init__(self, parent: Journal, step: int) -> None:
        self.store = parent.store
        self.info = replace(parent.info, kind="subagent")
        self.profile = parent.profile
        self.listeners = []
        self.state = State(parent.state.steps[step].delegated)
        self._claim = parent._claim
        self._parent = parent
        self._step = step

    def append(self, event: E) -> E:
        assert isinstance(event, OwnEvent), "a sub-agent cannot delegate"
        numbered = event.model_copy(update={"seq": self.state.seq + 1, "at": time.time()})
        stored = self._parent.append(Delegated(step=self._step, event=numbered)).event
        assert isinstance(stored, type(event))
        self._publish(stored)
        return stored

    def put_blob(self, data: bytes) -> str:
        return self._parent.put_blob(data)

    def close(self) -> None:
        """The lock is the parent's."""
