"""The extensions that log a session's problems and export its spans."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui.core.totals import begins_work
from agent_tui.util import logs
from agent_tui_sessions.events import Event, ModelFailed, TurnEnded, unwrapped

from . import environment, exporter
from .content import Content, NoContent
from .projection import Projection
from .spans import Span, trace_id_of

_log = logging.getLogger(__name__)


class LogExtension(Extension):
    """Tags the log file's lines with the session and trace, and logs failures."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.trace_id: str | None = None
        self._parent = environment.read().parent
        logs.start(parts.tool_env.redactor.redact)
        logs.sources[parts.journal.id] = self
        parts.journal.listeners.append(self._follow)

    def redact(self, text: str) -> str:
        return self.parts.tool_env.redactor.redact(text)

    def _follow(self, event: Event) -> None:
        session_id = self.parts.journal.id
        if begins_work(event):
            self.trace_id = trace_id_of(session_id, event.seq, self._parent)
        inner = unwrapped(event)
        steps = [getattr(it, "step", None) for it in ([event] if inner is event else [event, inner])]
        # The log file outlives a deleted session, so it quotes events only in debug mode.
        with logs.in_session(session_id, *steps):
            if self.settings.debug:
                _log.debug("%s", self.redact(repr(event))[:2000])
            if isinstance(inner, ModelFailed) and inner.kind != "interrupted":
                _log.warning("A call to %s failed: %s", inner.model, inner.kind)
            elif isinstance(inner, TurnEnded) and inner.status in ("failed", "limit", "check_failed"):
                _log.warning("The turn ended: %s", inner.status)


class TraceExtension(Extension):
    """Exports the session's spans, if the environment asks for that."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        config = environment.read()
        for problem in config.problems:
            parts.bus.publish(Notice(problem))
        self._exporter = exporter.exporter(config) if config.is_on else None
        if self._exporter is None:
            return
        journal = parts.journal
        content = Content(parts.tool_env.redactor.redact) if config.content else NoContent()
        self._projection = Projection(journal.info, config.parent, content)
        self._has_begun = False
        self._exporter.submit(partial(self._catch_up, list(journal.state.log)))
        journal.listeners.append(self._follow)

    async def close(self) -> None:
        if self._exporter is None:
            return
        if self._has_begun:  # a turn is still open only if the store has failed
            self._exporter.submit(self._projection.finish)
        if not self._exporter.loaded.is_set():  # the SDK cannot be loaded once Python is exiting
            await asyncio.to_thread(self._exporter.loaded.wait, exporter.OWN_WORK_SECONDS)

    def _catch_up(self, earlier: Sequence[Event]) -> list[Span]:
        """Replays earlier events for their state alone: the process that logged them sent their spans."""
        for event in earlier:
            self._projection.feed(event)
        return []

    def _follow(self, event: Event) -> None:
        assert self._exporter
        self._has_begun |= begins_work(event)
        self._exporter.submit(partial(self._projection.feed, event))
