"""Turns a document into text, within limits. This runs in the child process."""

import importlib
import io
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import SandboxError
from ..util import clock
from ..util.child_process import needs_extra

MAX_UNPACKED_BYTES = 200_000_000
MAX_PARTS = 10_000
MAX_CHARACTERS = 5_000_000
SECONDS = 25  # after which what has been read so far is the answer
_READERS = {"PDF": "pdf", "DOCX": "word", "XLSX": "sheets", "notebook": "notebooks"}


def row_line(cells: Iterable[str]) -> str:
    escaped = ("<br>".join(cell.splitlines()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def convert(request: Mapping[str, Any], data: bytes) -> str:
    kind = request["kind"]
    try:
        reader = importlib.import_module(f"{__package__}.{_READERS[kind]}")
    except ImportError:
        raise needs_extra("documents") from None
    try:
        if kind in ("DOCX", "XLSX"):
            _check_archive(data)
        return _within_limits(reader.lines(data))
    except (SandboxError, MemoryError):
        raise
    except Exception as error:  # a parser can fail on a damaged file in any way
        raise SandboxError(f"It is damaged ({type(error).__name__}: {str(error)[:200]}).") from None


def _check_archive(data: bytes) -> None:
    """Refuses zip bombs. The declared sizes can be trusted, as zipfile reads no more than those."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
    if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise SandboxError(f"It unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB or {MAX_PARTS:,} parts.")


def _within_limits(pieces: Iterable[str]) -> str:
    deadline = clock.now() + SECONDS
    remaining = MAX_CHARACTERS
    lines: list[str] = []
    for piece in pieces:
        lines += piece[:remaining].splitlines() or [""]
        remaining -= len(piece) + 1
        if remaining < 0 or clock.now() > deadline:
            limit = f"{MAX_CHARACTERS:,} characters" if remaining < 0 else f"{SECONDS} s"
            note = f"[Only the start is here: reading stopped after {limit}. Use the shell for the rest.]"
            lines = [note, *lines, note]
            break
    return "".join(f"{line}\n" for line in lines)
