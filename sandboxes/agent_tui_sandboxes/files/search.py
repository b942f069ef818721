"""Searches files by name or by content, within a time limit."""

import math
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import SandboxError
from ..git.host_git import host_program
from ..util import clock
from ..util.encoding import SAMPLE_BYTES, Encoding, detect, printable, with_line_feeds
from ..workspace import Workspace
from .confinement import open_folder, open_regular
from .lookalikes import fold_name
from .pages import clip_line
from .patterns import compile_glob
from .walk import Entry, LinkedWalk

if TYPE_CHECKING:
    from regex import Match

MATCH_SECONDS = 5.0  # for one text
_MAX_REPEATS = 100_000
_LEADING_REPEAT = re.compile(r"(\(\?i\))?(\.|\\[wWsSd]|\[\^?(?:[^\]\[\\^]|\\.)+\])([*+])(?![?+*{])")
_SECONDS = 10
# Syntax that ripgrep accepts but may read otherwise than we do: class operators, nested classes, flags,
# word and text anchors, counts without a minimum, and lone carriage returns.
_OTHER_MEANING = re.compile(r"\[.*(\[|&&|--|~~)|\(\?(?![:P]|i\))|\\[<>AzZrb]\{|\\[<>AzZr]|\{,|[^\0-\x7f]")
# Files with these bytes may be in another encoding or have other line ends, so they are never ruled out.
_NOT_PLAIN = r"(?-u:[\x00\x80-\xff]|\r)"
MAX_PATHS = 300
MAX_MATCHES = 200
MAX_SEARCHED_BYTES = 20_000_000
SECONDS = 20.0
_MAX_CHARACTERS = 16_000
_BATCH = 1000  # paths on one command line
_WORTH_A_PROCESS = 50  # fewer files are searched before ripgrep would have started


@dataclass
class SearchResult:
    """The output of a glob or grep, and what it skipped."""

    lines: list[str] = field(default_factory=list)
    count: int = 0  # of paths or matches in `lines`
    has_more: bool = False
    ignored: int = 0
    too_large: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)  # files with matches, whose encoding is a guess
    timed_out: bool = False


class Search:
    """One glob or grep under a starting path."""

    def __init__(
        self, workspace: Workspace, start: Path, is_hidden: Callable[[Path], bool], stop: threading.Event
    ) -> None:
        start.lstat()
        self._workspace = workspace
        self._start = start
        self._is_hidden = is_hidden
        self._stop = stop
        self._deadline = clock.now() + SECONDS
        self._walk = LinkedWalk(workspace, start, is_hidden, self._check_time)
        self._found = SearchResult()

    def glob(self, pattern: str) -> SearchResult:
        shown = ([self._name(entry)] for entry in self._entries(pattern) if self._is_visible(entry))
        return self._collect(shown, MAX_PATHS)

    def grep(self, pattern: str, include: str | None, context: int) -> SearchResult:
        return self._collect(self._matches(pattern, include, context), MAX_MATCHES)

    def _collect(self, results: Iterator[list[str]], limit: int) -> SearchResult:
        found = self._found
        remaining = _MAX_CHARACTERS
        try:
            for lines in results:
                if found.count == limit or remaining < 0:
                    found.has_more = True
                    break
                found.lines += map(printable, lines)
                found.count += 1
                remaining -= sum(len(line) + 1 for line in lines)
        except TimeoutError:
            found.timed_out = True
        found.ignored = self._walk.ignored
        return found

    def _check_time(self) -> None:
        if self._stop.is_set() or clock.now() > self._deadline:
            raise TimeoutError

    def _name(self, entry: Entry) -> str:
        return self._workspace.display(Path(entry.path))

    def _is_visible(self, entry: Entry) -> bool:
        return not any(self._is_hidden(Path(path)) for path in {entry.path, entry.real})

    def _entries(self, pattern: str | None, regular_only: bool = False) -> Iterator[Entry]:
        """The matching files. One that several paths lead to appears once, under the first that matches."""
        start, is_folder = str(self._start), self._start.is_dir()
        matches = compile_glob(fold_name(pattern)).fullmatch if pattern else None
        skip = len(os.path.join(self._start if is_folder else self._start.parent, ""))
        seen: set[str] = set()
        for entry in self._walk.entries(regular_only) if is_folder else [Entry(start, start)]:
            if entry.real not in seen and (not matches or matches(fold_name(entry.path[skip:]))):
                seen.add(entry.real)
                yield entry

    def _matches(self, pattern: str, include: str | None, context: int) -> Iterator[list[str]]:
        matcher = LineMatcher(pattern)
        ripgrep = host_program("rg", self._workspace)
        entries = self._entries(include, regular_only=True)
        while batch := {entry.real: entry for entry in islice(entries, _BATCH)}:
            paths = list(batch)
            if ripgrep and len(paths) >= _WORTH_A_PROCESS:
                paths = may_match(ripgrep, pattern, paths)
            for path, text, encoding in self._texts(paths):
                matches = list(islice(matcher.matches(text), MAX_MATCHES + 1))
                if matches and self._is_visible(batch[path]):
                    name = self._name(batch[path])
                    self._found.guessed += [printable(name)] if encoding.is_guess else []
                    yield from _excerpts(name, text, dict(matches), context)

    def _texts(self, paths: Sequence[str]) -> Iterator[tuple[str, str, Encoding]]:
        for parent, siblings in groupby(paths, os.path.dirname):
            with ExitStack() as stack:
                try:
                    folder = stack.enter_context(open_folder(Path(parent), self._workspace))
                except OSError:
                    continue
                for path in siblings:
                    self._check_time()
                    if (data := self._read(folder, path)) and (encoding := detect(data)):
                        yield path, with_line_feeds(encoding.decode(data)), encoding

    def _read(self, folder: int, path: str) -> bytes:
        """A file's content for searching. Empty for a link, or a binary, huge or unreadable file."""
        with suppress(OSError, SandboxError), open_regular(folder, os.path.basename(path)) as file:
            data = file.read(SAMPLE_BYTES)
            if b"\0" in data and detect(data) is None:
                return b""
            if len(data) == SAMPLE_BYTES:
                if os.fstat(file.fileno()).st_size > MAX_SEARCHED_BYTES:
                    self._found.too_large.append(self._workspace.display(Path(path)))
                    return b""
                data += file.read()
            return data
        return b""


def _excerpts(name: str, text: str, columns: dict[int, int], context: int) -> Iterator[list[str]]:
    """For each match, its lines as grep prints them: NAME:LINE:TEXT, and NAME-LINE-TEXT around it."""
    lines = text.removesuffix("\n").split("\n")
    shown = 0
    for match in columns:
        end = min(match + context + 1, len(lines))
        numbers = range(max(shown, match - context), end)
        marked = ((number, ":" if number in columns else "-") for number in numbers)
        yield [f"{name}{mark}{at + 1}{mark}{clip_line(lines[at], columns.get(at, 0))}" for at, mark in marked]
        shown = end


class LineMatcher:
    """Finds the lines that match a regular expression, within a time limit."""

    def __init__(self, pattern: str) -> None:
        import regex

        # Counted repeats are unrolled when the pattern is compiled, which no time limit covers.
        counts = [max(1, int(count[:9])) for count in re.findall(r"\{(\d+)", pattern)]
        nested = [max(1, int(count[:9])) for count in re.findall(r"\)\{(\d+)", pattern)]
        if max(counts, default=1) * math.prod(nested) > _MAX_REPEATS:
            raise SandboxError("The pattern's repeat counts are too large. Use * or + instead.")
        try:
            self._expression = regex.compile(_without_leading_repeat(pattern), regex.MULTILINE)
        except (regex.error, RecursionError, ValueError) as error:
            raise SandboxError(
                f"The pattern is not a valid regular expression: {error}. "
                r"To match one of ( ) [ { . * + ? | as it stands, put \ before it."
            ) from None

    def matches(self, text: str) -> Iterator[tuple[int, int]]:
        """The line (from 0) and column of each line's first match. Raises TimeoutError if it is too slow."""
        deadline = clock.now() + MATCH_SECONDS

        def search(subject: str, start: int = 0) -> "Match[str] | None":
            if (left := deadline - clock.now()) <= 0:
                raise TimeoutError
            return self._expression.search(subject, start, concurrent=True, timeout=left)

        number = start = 0
        # One search over the text is far quicker than one a line, but its match may span lines.
        while start < len(text) and (match := search(text, start)):
            line_start = text.rfind("\n", 0, match.start()) + 1
            if line_start == len(text):
                return
            end = text.find("\n", line_start)
            end = len(text) if end < 0 else end
            number += text.count("\n", start, line_start)
            if match.end() <= end:
                yield number, match.start() - line_start
            elif within := search(text[line_start:end]):
                yield number, within.start()
            number, start = number + 1, end + 1


def _without_leading_repeat(pattern: str) -> str:
    """Drops a leading repeat such as `.*`, which is slow and does not change which lines match."""
    if not (found := _LEADING_REPEAT.match(pattern)):
        return pattern
    flags, repeated, how_often = found.groups("")
    return flags + (repeated if how_often == "+" else "") + pattern[found.end() :]


def may_match(program: str, pattern: str, paths: list[str]) -> list[str]:
    """Uses ripgrep as a fast filter: returns the paths that it could not rule out."""
    if _OTHER_MEANING.search(pattern):
        return paths
    options = ["--no-config", "--files-without-match", "--null", "--text", "--encoding=none", "--no-messages"]
    command = [program, *options, f"--regexp=(?:{pattern})", f"--regexp={_NOT_PLAIN}", "--", *paths]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return paths
    ruled_out = set(os.fsdecode(done.stdout).split("\0"))
    return [path for path in paths if path not in ruled_out]
