"""Reads source files, and rejects those that are not worth parsing."""

import codecs
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import SandboxError
from ..files.confinement import open_folder, open_regular
from ..files.handle import Files
from ..util.encoding import detect, printable, with_line_feeds
from ..workspace import Workspace
from .languages import language_of

MAX_BYTES = 1_000_000
_FIRST_BYTES = 128
_LONG_LINE = 1000
_MINIFIED_NAME = re.compile(r"[.-]min\.[cm]?js$")
_GENERATED = re.compile(
    rb"(?im)^\W*(?:.{0,80}@generated\b|(?=.{0,80}generated).{0,200}do not (?:edit|modify)"
    rb"|(?:this \w+ (?:is|was) )?auto(?:matically |-)?generated\b)"
)


class NotSource(SandboxError):
    """The file is not worth parsing. The message completes a sentence that starts with its name."""


@dataclass(frozen=True)
class Source:
    """A source file's language and text."""

    language: str
    text: bytes  # UTF-8 with line feeds, whatever the file holds

    @classmethod
    def of(cls, path: str, data: bytes) -> "Source":
        language = language_of(path, data)
        if language is None:
            raise NotSource("is in no language that the index knows")
        if len(data) > MAX_BYTES:
            raise NotSource(f"is over {MAX_BYTES // 10**6} MB")
        if not _is_plain_utf8(data):
            encoding = detect(data)
            if encoding is None:
                raise NotSource("is binary")
            data = printable(with_line_feeds(encoding.decode(data))).encode()
        if _MINIFIED_NAME.search(path) or _is_minified(data):
            raise NotSource("is minified")
        return cls(language, data)

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.language.encode() + b"\0" + self.text).digest()

    @property
    def is_generated(self) -> bool:
        head = self.text[:1000]
        return b"generated" in head.lower() and bool(_GENERATED.search(head))

    def lines(self) -> list[str]:
        return self.text.decode().split("\n")


def may_show(files: Files, name: str) -> bool:
    path = files.workspace.root / name
    return files.capabilities.reads(path) and not files.is_hidden(path)


def read_source(workspace: Workspace, name: str) -> Source | None:
    """Reads a source file. None if it is missing, unreadable, behind a link, or not worth parsing."""
    path = os.path.join(workspace.root, name)
    parent, base = os.path.split(path)
    with (
        suppress(OSError, SandboxError),
        open_folder(Path(parent), workspace) as folder,
        open_regular(folder, base) as file,
    ):
        start = file.read(_FIRST_BYTES)
        if language_of(path, start):
            return Source.of(path, start + file.read(MAX_BYTES))
    return None


def _is_plain_utf8(data: bytes) -> bool:
    """Whether the data is UTF-8 with no BOM, CR or NUL: the usual case, which needs no detection."""
    if b"\r" in data or b"\0" in data or data.startswith(codecs.BOM_UTF8):
        return False
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _is_minified(text: bytes) -> bool:
    """Whether lines are long on average, and not just because one holds an image or a table."""
    if len(text) < _LONG_LINE or len(text) < 200 * text.count(b"\n"):
        return False
    long_lines = (line for line in text.split(b"\n") if len(line) >= _LONG_LINE)
    return any(line.count(b"(") + line.count(b";") > len(line) / 100 for line in long_lines)
