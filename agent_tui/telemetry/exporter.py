"""The process's background exporter. Sessions only add to its queue, so they never wait for it."""

import atexit
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .environment import TelemetryConfig
    from .sdk import Pipeline, Sender
    from .spans import Span

PATIENCE_SECONDS = 1.0  # at exit, the wait for the collector
OWN_WORK_SECONDS = 5.0  # the wait for loading the SDK and emptying the queue
Work = Callable[[], Iterable["Span"]]

_log = logging.getLogger(__name__)
_lock = threading.Lock()
_exporter: "Exporter | None" = None


class Exporter:
    """Turns queued work into spans and sends them, in a thread."""

    def __init__(self, config: "TelemetryConfig") -> None:
        self.pid = os.getpid()
        self.loaded = threading.Event()
        self._work: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._emptied = threading.Event()
        self._closers: list[tuple[Pipeline, threading.Thread]] = []
        threading.Thread(target=self._run, args=[config], name="telemetry", daemon=True).start()

    def submit(self, work: Work) -> None:
        if not self._emptied.is_set():
            self._work.put(work)

    def close(self) -> None:
        self._work.put(None)
        if not self._emptied.wait(OWN_WORK_SECONDS):
            return
        deadline = time.monotonic() + PATIENCE_SECONDS
        for pipeline, closer in self._closers:
            while closer.is_alive() and time.monotonic() < deadline and not self._is_down(pipeline):
                closer.join(0.005)
            if closer.is_alive():
                _log.warning(
                    "The collector at %s is not answering. Some telemetry is lost", pipeline.session.host
                )
                pipeline.abandon()

    def _is_down(self, pipeline: "Pipeline") -> bool:
        """Whether either pipeline has found this one's collector to be down."""
        sessions = (
            other.session for other, _ in self._closers if other.session.host == pipeline.session.host
        )
        return any(session.is_down(PATIENCE_SECONDS) for session in sessions)

    def _run(self, config: "TelemetryConfig") -> None:
        try:
            sender = self._load(config)
            while work := self._work.get():
                _record_spans(work, sender)
        except Exception:
            _log.exception("Telemetry cannot start. Check the OTEL_* variables")
        finally:
            self.loaded.set()
            self._emptied.set()

    def _load(self, config: "TelemetryConfig") -> "Sender":
        from .sdk import Sender

        sender = Sender(config)
        # Started now, since Python may refuse to start a thread once it is exiting.
        for pipeline in sender.pipelines:
            closer = threading.Thread(
                target=self._close_when_emptied, args=[pipeline], name="telemetry-exit", daemon=True
            )
            closer.start()
            self._closers.append((pipeline, closer))
        self.loaded.set()
        return sender

    def _close_when_emptied(self, pipeline: "Pipeline") -> None:
        self._emptied.wait()
        try:
            pipeline.close()
        except Exception:
            _log.exception("The last telemetry was not sent")


def _record_spans(work: Work, sender: "Sender") -> None:
    try:
        for span in work():
            sender.record(span)
    except Exception:
        _log.exception("An event gave no span")


def exporter(config: "TelemetryConfig") -> Exporter:
    """The process's exporter, made with the first config given. A forked child makes its own."""
    global _exporter
    with _lock:
        if _exporter is None or _exporter.pid != os.getpid():
            _exporter = Exporter(config)
        return _exporter


@atexit.register
def shutdown() -> None:
    """Sends what is left, with a time limit. A process that ends by `os._exit` must call it itself."""
    global _exporter
    with _lock:
        closing, _exporter = _exporter, None
    if closing and closing.pid == os.getpid():
        with suppress(KeyboardInterrupt):
            closing.close()
