"""What the prompt remembers, with the disk kept off the event loop."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .draft import Draft
from .history import DraftFile, History

log = logging.getLogger(__name__)


class Memory:
    def __init__(self, folder: Callable[[], Path]) -> None:
        """Finding the folder opens the session store, which the first frame should not wait for."""
        self._folder = folder
        self._writer = ThreadPoolExecutor(max_workers=1)  # one thread keeps the writes in order
        self._entries: list[Draft] | None = None
        self._back = 0  # how far Up has gone into the history
        self._set_aside = Draft()

    @cached_property
    def _history(self) -> History:
        return History(self._folder())

    @cached_property
    def _file(self) -> DraftFile:
        return DraftFile(self._folder())

    @property
    def _has_file(self) -> bool:
        return "_file" in vars(self)

    @property
    def entries(self) -> list[Draft]:
        """Oldest first. Read once, so that Up does not bring what another open instance sent since."""
        if self._entries is None:
            self._entries = []
            with suppress(OSError):
                self._entries = self._history.load()
        return self._entries

    def recover(self) -> Draft | None:
        if self._has_file:  # a new draft is being saved already, so the old one waits for the next start
            return None
        try:
            return self._file.recover()
        except OSError:
            log.exception("Could not look for an unsent draft")
            return None

    def keep(self, draft: Draft) -> None:
        if draft.text or self._has_file:
            self._write(self._file.save, draft.copy())

    def sent(self, draft: Draft) -> None:
        self._entries = [*(entry for entry in self.entries if entry.expanded != draft.expanded), draft]
        self._back = 0
        self._write(self._history.add, Draft(draft.text, dict(draft.pastes)))

    def step(self, current: Draft, by: int) -> Draft | None:
        """The entry `by` places further back. Coming forward again ends at what was being typed."""
        if self._back and current.text != self.entries[-self._back].text:
            self._back = 0  # an entry that was edited is a draft of its own
        if not 0 <= self._back + by <= len(self.entries):
            return None
        if self._back == 0:
            self._set_aside = current
        self._back += by
        return (self.entries[-self._back] if self._back else self._set_aside).copy()

    def close(self) -> None:
        self._writer.shutdown()
        if self._has_file:
            self._file.close()

    def _write(self, write: Callable[[Draft], None], draft: Draft) -> None:
        def attempt() -> None:
            try:
                write(draft)
            except OSError:
                log.exception("Could not save the prompt's history or draft")

        self._writer.submit(attempt)
