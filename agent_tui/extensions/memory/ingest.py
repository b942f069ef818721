"""`memory ingest`: splits documents into passages, and saves each with its file as the source."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.util.text import plain
from agent_tui_sandboxes.files.walk import Walk
from agent_tui_sandboxes.secrets.detection import DEPENDENCY_FOLDERS, is_secret_content, is_secret_path
from agent_tui_sandboxes.util import encoding
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.memory.passages import passages
from agent_tui_sessions.memory.records import Scope

from .library import MemoryLibrary

SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", ".adoc")
NAMES = ("readme", "changelog", "contributing", "notes")
MAX_BYTES = 2 * 2**20
MAX_DOCUMENTS = 20_000
_SECRET_NOTES = re.compile(r"(?i)(secret|password|credential|token|(api[_-]?)?key)s?\.te?xt")


class Skipped(Exception):
    """A file was left out. The message says why."""


@dataclass
class Report:
    """What one run of `ingest` did."""

    documents: int = 0
    unchanged: int = 0
    added: int = 0  # passages
    removed: int = 0
    guessed: list[tuple[Path, str]] = field(default_factory=list)  # with the encoding's caveat
    skipped: list[tuple[Path, str]] = field(default_factory=list)


def find_documents(places: Sequence[Path]) -> list[Path]:
    """The documents to ingest.

    A named file counts whatever its suffix. In a folder, links and ignored files are skipped.
    """
    found: dict[Path, None] = {}
    for given in places:
        if not given.exists():
            raise UsageError(f"There is no file or folder {given}.")
        place = given.resolve()
        if not place.is_dir():
            found[place] = None
            continue
        for path in map(Path, Walk(Workspace.around(place), place, lambda: None).paths(regular_only=True)):
            is_document = path.suffix.lower() in SUFFIXES or path.name.lower() in NAMES
            if is_document and DEPENDENCY_FOLDERS.isdisjoint(path.relative_to(place).parts):
                found[path] = None
            if len(found) > MAX_DOCUMENTS:
                raise UsageError(f"That is more than {MAX_DOCUMENTS:,} documents. Name a smaller folder.")
    if not found:
        raise UsageError(f"No documents were found. A folder is searched for {', '.join(SUFFIXES)}.")
    return list(found)


def ingest(
    library: MemoryLibrary,
    documents: Sequence[Path],
    scope: Scope,
    is_denied: Callable[[str], bool],
    on_progress: Callable[[str], None],
) -> Report:
    """Saves the documents' passages as memories. Blocking.

    Each document is one transaction, so an interrupted run can simply be repeated.
    """
    report = Report()
    collection = library.memories.collection(scope)
    for number, path in enumerate(documents, 1):
        on_progress(f"Reading documents: {number:,} of {len(documents):,}")
        try:
            data, text, caveat = _read(path, library.source_name(path, "project"), is_denied)
        except Skipped as why:
            report.skipped.append((path, str(why)))
            continue
        report.guessed += [(path, caveat)] if caveat else []
        # Scrubbed whole first, as a private key is longer than a passage.
        pieces = passages(library.memories.scrub(text))
        source = library.source_name(path, scope)
        added, removed = collection.put_document(source, hashlib.sha256(data).hexdigest(), pieces)
        report.documents += 1
        report.unchanged += not (added or removed)
        report.added += added
        report.removed += removed
    on_progress("")
    return report


def _read(path: Path, name: str, is_denied: Callable[[str], bool]) -> tuple[bytes, str, str]:
    if is_secret_path(name) or _SECRET_NOTES.fullmatch(path.name):
        raise Skipped("its name says that it holds secrets")
    if is_denied(name):
        raise Skipped("a read(...) rule denies it")
    if not path.is_file():
        raise Skipped("it is not a regular file")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Skipped(str(error.strerror)) from error
    if len(data) > MAX_BYTES:
        raise Skipped(f"it is larger than {MAX_BYTES // 2**20} MB; split it up")
    if is_secret_content(name, data):
        raise Skipped("it holds credentials")
    found = encoding.detect(data)
    if found is None or data.startswith(b"%PDF"):
        raise Skipped("it is not text; convert it to text or Markdown")
    text = encoding.with_line_feeds(encoding.printable(found.decode(data)))
    return data, plain(text.replace("\f", "\n")), found.caveat
