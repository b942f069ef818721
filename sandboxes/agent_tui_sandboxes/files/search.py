"""Searches files by name or by content, within a time limit."""

import math
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import SandboxError
from ..util import clock
from ..util.encoding import SAMPLE_BYTES, detect, printable, with_line_feeds
from ..workspace import Workspace
from .confinement import open_folder, open_regular
from .listings import ListingCache
from .lookalikes import fold_name
from .pages import clip_line
from .patterns import compile_glob
from .ripgrep import RipgrepRun, pattern_options, ripgrep_program
from .walk import Entry, FileGroup, LinkedWalk

if TYPE_CHECKING:
    from regex import Match

MATCH_SECONDS = 5.0  # for one text
_MAX_REPEATS = 100_000
_LEADING_REPEAT = re.compile(r"(\(\?i\))?(\.|\\[wWsSd]|\[\^?(?:[^\]\[\\^]|\\.)+\])([*+])(?![?+*{])")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
MAX_PATHS = 300
MAX_MATCHES = 200
MAX_SEARCHED_BYTES = 20_000_000
SECONDS = 20.0
_MAX_CHARACTERS = 16_000
# Files for one ripgrep. A common word fills the result from the first few, and the search then ends.
_BATCH_SIZES = (256, 1024, 3072)
# While little is found, the search is unlikely to end early, and larger batches spare it some starts.
_FEW_MATCHES = 20
_RARE_FACTOR = 4
_MAX_ARGUMENTS = 3072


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
        self,
        workspace: Workspace,
        start: Path,
        is_hidden: Callable[[Path], bool],
        stop: threading.Event,
        cache: ListingCache | None = None,
    ) -> None:
        start.lstat()
        self._workspace = workspace
        self._start = start
        self._is_hidden = is_hidden
        self._stop = stop
        self._cache = cache or ListingCache()
        self._deadline = clock.now() + SECONDS
        self._walk = LinkedWalk(workspace, start, is_hidden, self._check_time, self._cache)
        self._found = SearchResult()

    def glob(self, pattern: str) -> SearchResult:
        shown = ([self._name(entry)] for entry in _entries(self._groups(pattern)) if self._is_visible(entry))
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

    def _groups(self, pattern: str | None, regular_only: bool = False) -> Iterator[FileGroup]:
        """The matching files. One that several paths lead to appears once, under the first that matches."""
        start, is_folder = str(self._start), self._start.is_dir()
        matches = compile_glob(fold_name(pattern)).fullmatch if pattern else None
        skip = len(os.path.join(self._start if is_folder else self._start.parent, ""))
        seen: defaultdict[str, set[str]] = defaultdict(set)  # names, by real folder
        for group in self._walk.groups(regular_only) if is_folder else [FileGroup(Entry(start, start))]:
            path, real = group.prefix
            folder, _, lone_name = real.rpartition("/")
            names, known = group.names, seen[folder]
            if known:
                names = [name for name in names if lone_name + name not in known]
            if matches:
                names = [name for name in names if matches(fold_name((path + name)[skip:]))]
            known.update([lone_name] if lone_name and names else names)
            if group.is_whole and names and len(names) == len(group.names):
                yield group
                continue
            for at in range(0, len(names), _BATCH_SIZES[0]):  # so that they fit on ripgrep's command line
                yield group._replace(names=names[at : at + _BATCH_SIZES[0]], is_whole=False)

    def _matches(self, pattern: str, include: str | None, context: int) -> Iterator[list[str]]:
        matcher = LineMatcher(pattern)
        for entry, numbers in self._candidates(pattern, self._groups(include, regular_only=True)):
            self._check_time()
            if not (data := self._read(entry)) or not (encoding := detect(data)):
                continue
            text = with_line_feeds(encoding.decode(data))
            is_as_ripgrep_read = encoding.codec == "utf-8" and b"\n" in data
            matches = matcher.matches(text, numbers if is_as_ripgrep_read else None)
            if columns := self._if_visible(entry, matches):
                name = self._name(entry)
                self._found.guessed += [printable(name)] if encoding.is_guess else []
                yield from _excerpts(name, text, columns, context)

    def _if_visible(self, entry: Entry, matches: Iterator[tuple[int, int]]) -> dict[int, int]:
        """Asks after the file was read, so that a secret saved meanwhile is judged too."""
        try:
            columns = dict(islice(matches, MAX_MATCHES + 1))
        except TimeoutError:
            if self._is_visible(entry):  # else running out of time would tell of its content
                raise
            return {}
        return columns if columns and self._is_visible(entry) else {}

    def _candidates(
        self, pattern: str, groups: Iterator[FileGroup]
    ) -> Iterator[tuple[Entry, list[int] | None]]:
        """The files in which ripgrep found something, with the lines. Without ripgrep, every file."""
        program, options = ripgrep_program(self._workspace), pattern_options(pattern)
        if program is None or options is None:
            yield from ((entry, None) for entry in _entries(groups))
            return
        with ExitStack() as stack:

            def start(size: int) -> RipgrepRun:
                is_rare = size == _BATCH_SIZES[-1] and self._found.count < _FEW_MATCHES
                batch = list(_take(groups, size * _RARE_FACTOR if is_rare else size))
                run = RipgrepRun([program, *options], batch, self._workspace, MAX_SEARCHED_BYTES)
                return stack.enter_context(closing(run))

            # The next batch is listed and started while this one runs.
            for run, _ in pairwise(map(start, chain(_BATCH_SIZES, repeat(_BATCH_SIZES[-1])))):
                if not run.groups:
                    return
                yield from run.candidates(self._check_time, self._cache.large_files)

    def _read(self, entry: Entry) -> bytes:
        """A file's content for searching. Empty for a link, or a binary, huge or unreadable file."""
        path = Path(entry.real)
        with (
            suppress(OSError, SandboxError),
            open_folder(path.parent, self._workspace) as folder,
            open_regular(folder, path.name) as file,
        ):
            data = file.read(SAMPLE_BYTES)
            if b"\0" in data and detect(data) is None:
                return b""
            if os.fstat(file.fileno()).st_size <= MAX_SEARCHED_BYTES:
                return data + file.read(MAX_SEARCHED_BYTES)
            self._found.too_large += [printable(self._name(entry))] if self._is_visible(entry) else []
        return b""


def _entries(groups: Iterator[FileGroup]) -> Iterator[Entry]:
    return (group.entry(name) for group in groups for name in group.names)


def _take(groups: Iterator[FileGroup], files: int) -> Iterator[FileGroup]:
    """The next groups, until they hold this many files or fill a command line."""
    arguments = _MAX_ARGUMENTS
    while files > 0 and arguments > 0 and (group := next(groups, None)):
        files -= len(group.names)
        arguments -= 1 if group.is_whole else len(group.names)
        yield group


def _excerpts(name: str, text: str, columns: dict[int, int], context: int) -> Iterator[list[str]]:
    """For each match, its lines as grep prints them: NAME:LINE:TEXT, and NAME-LINE-TEXT around it."""
    lines = _split(text, max(columns) + context)
    shown = 0
    for match in columns:
        end = min(match + context + 1, len(lines))
        numbers = range(max(shown, match - context), end)
        marked = ((number, ":" if number in columns else "-") for number in numbers)
        yield [f"{name}{mark}{at + 1}{mark}{clip_line(lines[at], columns.get(at, 0))}" for at, mark in marked]
        shown = end


def _split(text: str, last: int) -> list[str]:
    """The lines up to number `last`."""
    lines = text.split("\n", last + 1)
    return lines if len(lines) <= last + 1 and lines[-1] else lines[:-1]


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

    def matches(self, text: str, among: Sequence[int] | None = None) -> Iterator[tuple[int, int]]:
        """The line (from 0) and column of each line's first match. Raises TimeoutError if it is too slow.

        `among`: the only lines to try, in order.
        """
        deadline = clock.now() + MATCH_SECONDS

        def search(subject: str, start: int = 0) -> "Match[str] | None":
            if (left := deadline - clock.now()) <= 0:
                raise TimeoutError
            return self._expression.search(subject, start, concurrent=True, timeout=left)

        if among is None and _LOOKAROUND.search(self._expression.pattern):  # it must not see the next line
            among = range(text.count("\n") + 1)
        if among is None:
            return _matches_in_whole(text, search)
        lines = _split(text, among[-1])
        return ((at, match.start()) for at in among if at < len(lines) and (match := search(lines[at])))


def _matches_in_whole(
    text: str, search: "Callable[[str, int], Match[str] | None]"
) -> Iterator[tuple[int, int]]:
    """One search over the text is far quicker than one a line, but its match may span lines."""
    number = start = 0
    while start < len(text) and (match := search(text, start)):
        line_start = text.rfind("\n", 0, match.start()) + 1
        if line_start == len(text):
            return
        end = text.find("\n", line_start)
        end = len(text) if end < 0 else end
        number += text.count("\n", start, line_start)
        if match.end() <= end:
            yield number, match.start() - line_start
        elif within := search(text[line_start:end], 0):
            yield number, within.start()
        number, start = number + 1, end + 1


def _without_leading_repeat(pattern: str) -> str:
    """Drops a leading repeat such as `.*`, which is slow and does not change which lines match."""
    if not (found := _LEADING_REPEAT.match(pattern)):
        return pattern
    flags, repeated, how_often = found.groups("")
    return flags + (repeated if how_often == "+" else "") + pattern[found.end() :]
