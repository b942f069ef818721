"""The log file, which takes the tracebacks that users should not have to read."""

import logging
import os
from collections.abc import Callable
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from agent_tui import paths

MAX_BYTES = 2_000_000
_PACKAGES = ("agent_tui", "agent_tui_tools", "agent_tui_sandboxes", "agent_tui_sessions")


def log_path() -> Path:
    return paths.data_folder() / "logs" / "agent-tui.log"


class _Handler(RotatingFileHandler):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__(log_path(), maxBytes=MAX_BYTES, backupCount=2, delay=True)
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"))
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))

    def _open(self) -> TextIOWrapper:
        folder = Path(self.baseFilename).parent
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="replace")

    def handleError(self, record: logging.LogRecord) -> None:
        """A log that cannot be written is no reason to print a traceback."""


def start(redact: Callable[[str], str] | None = None, debug: bool = False) -> None:
    if redact is None:
        from agent_tui_sandboxes.redaction import Redactor

        redact = Redactor.from_environment().redact
    root = logging.getLogger()
    for handler in [handler for handler in root.handlers if isinstance(handler, _Handler)]:
        root.removeHandler(handler)
        handler.close()
    root.addHandler(_Handler(redact))
    logging.captureWarnings(True)
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if debug else logging.WARNING)


def unexpected(error: BaseException) -> str:
    """Logs the traceback of a fault of ours, and returns what to tell the user."""
    handlers = logging.getLogger().handlers
    if not any(isinstance(it, _Handler) and it.baseFilename == str(log_path()) for it in handlers):
        start()
    logging.getLogger("agent_tui").error("Unexpected error", exc_info=error)
    return f"Unexpected error ({type(error).__name__}). The details are in {log_path()}"
