"""The log file: JSON lines, with the tracebacks that users are not shown."""

import fcntl
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from agent_tui.config import paths

from .text import clip

MAX_BYTES = 2_000_000
OLD_FILES = 2
MAX_CHARACTERS = 20_000  # of a message, and of a traceback
_PACKAGES = ("agent_tui", "agent_tui_tools", "agent_tui_sandboxes", "agent_tui_sessions")


class Source(Protocol):
    """What an open session gives its log lines: a trace id, and redaction of its secrets."""

    trace_id: str | None

    def redact(self, text: str) -> str: ...


class _Position(NamedTuple):
    session: str | None = None
    step: int | None = None
    sub_step: int | None = None  # of the sub-agent that `step` started


_OUTSIDE_SESSION = _Position()
_position = ContextVar("position", default=_OUTSIDE_SESSION)
sources: WeakValueDictionary[str, Source] = WeakValueDictionary()  # by session id


@contextmanager
def _at(position: _Position) -> Iterator[None]:
    token = _position.set(position)
    try:
        yield
    finally:
        _position.reset(token)


def in_session(
    session_id: str, step: int | None = None, sub_step: int | None = None
) -> AbstractContextManager[None]:
    """Labels what is logged in the block, and in the tasks that it starts."""
    return _at(_Position(session_id, step, sub_step))


def in_step(number: int) -> AbstractContextManager[None]:
    """Labels what is logged in the block with a step. A step inside another is a sub-agent's."""
    position = _position.get()
    return _at(
        position._replace(step=number) if position.step is None else position._replace(sub_step=number)
    )


def log_path() -> Path:
    return paths.data_folder() / "logs" / "agent-tui.log"


class _Handler(logging.Handler):
    """Appends to a file that many processes share. It is opened for each line, since any may rotate it."""

    def __init__(self, redact: Callable[[str], str], debug: bool) -> None:
        super().__init__()
        self.path = log_path()
        self.redact = redact
        self.debug = debug

    def format(self, record: logging.LogRecord) -> str:
        position = _position.get()
        source = sources.get(position.session or "")
        fields = {
            "v": 1,
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            **position._asdict(),
            "trace_id": source.trace_id if source else None,
        }
        texts = {"message": record.getMessage()}
        if record.exc_info:
            texts["exception"] = logging.Formatter().formatException(record.exc_info)
        # Before JSON escapes a key, or a cut splits one.
        for name, text in texts.items():
            fields[name] = clip(self.redact(source.redact(text) if source else text), MAX_CHARACTERS)
        return json.dumps({name: value for name, value in fields.items() if value is not None})

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Exception):  # a log that cannot be written is no reason to print a traceback
            line = f"{self.format(record)}\n".encode()
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                os.write(descriptor, line)
                if os.fstat(descriptor).st_size > MAX_BYTES:
                    self._rotate(descriptor)
            finally:
                os.close(descriptor)

    def _rotate(self, descriptor: int) -> None:
        """Rotates the log file. Raises if another process is doing so: waiting for it could stall the run."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), self.path.stat()):
            return
        names = [str(self.path), *(f"{self.path}.{number}" for number in range(1, OLD_FILES + 1))]
        for number in reversed(range(OLD_FILES)):
            with suppress(FileNotFoundError):
                os.replace(names[number], names[number + 1])


def _current() -> _Handler | None:
    ours = (handler for handler in logging.getLogger().handlers if isinstance(handler, _Handler))
    return next((handler for handler in ours if handler.path == log_path()), None)


def start(redact: Callable[[str], str] | None = None, debug: bool = False) -> None:
    """Sends logging to the file. Once on, `debug` stays on, since one process may hold many sessions."""
    if handler := _current():
        handler.redact = redact or handler.redact
        handler.debug |= debug
    else:
        from agent_tui_sandboxes.secrets.redaction import Redactor

        root = logging.getLogger()
        for stale in [it for it in root.handlers if isinstance(it, _Handler)]:
            root.removeHandler(stale)
        handler = _Handler(redact or Redactor.from_environment().redact, debug)
        root.addHandler(handler)
    logging.captureWarnings(True)
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if handler.debug else logging.WARNING)


def unexpected(error: BaseException) -> str:
    """Logs the traceback of a fault of ours, and returns what to tell the user."""
    start()
    logging.getLogger("agent_tui").error("Unexpected error", exc_info=error)
    return f"Unexpected error ({type(error).__name__}). The details are in {log_path()}"
