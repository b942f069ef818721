"""Matches commands against `shell(...)` and `host(...)` rules, and suggests a rule for an "always" answer."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .read_only import git_subcommand
from .script import HOLE, SPLIT, SimpleCommand, is_known
from .wrappers import SHELLS, unwrap

_INTERPRETER = re.compile(
    rf"(python|pypy|node|ruby|perl|php|lua)[\d.]*|deno|tsx|ts-node|rscript|{'|'.join(SHELLS)}"
)
# With free arguments, these destroy, run or send anything at all.
_ONLY_AS_TYPED = re.compile(
    r"rm|rmdir|mv|cp|ln|dd|tee|shred|truncate|install|ch(mod|own|grp)|p?kill(all)?|mkfs.*|tar|rsync|unzip|patch"
    r"|sudo|doas|su|ssh|scp|nc|curl|wget|find|sed|[gm]?awk|xargs|env|eval|exec|source|\.|trap|alias|hash|let"
    r"|export|declare|typeset|local|readonly|unset|set|read|printf|osascript|open|sqlite3|psql|mysql|.*=.*"
    r"|git (reset|clean|checkout|restore|rm|config|rebase|submodule|bisect)"
    r"|(docker|podman|kubectl) (run|exec|rm|delete)"
)
_HAS_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|cargo|go|pip3?|uv|poetry|pdm|hatch|bundle|gem|composer|dotnet|mvn|gradlew?|mix"
    r"|swift|docker|podman|kubectl|helm|terraform|aws|gcloud|az|brew|apt(-get)?|conda|systemctl|make|just|rails"
)
_TWO_LEVELS = re.compile(
    r"(gh|aws|gcloud|az) \S+|(npm|pnpm|yarn|bun) (run|dlx|x)|docker compose|uv (pip|tool)|git stash"
)
_NAME = re.compile(r"\w[\w:.@/-]*")


class CommandPattern:
    """A pattern for commands. `*` matches any text, and a trailing ` *` also matches no arguments."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._words = shlex.split(text) or [""]
        except ValueError:
            self._words = text.split()
        joined = " ".join(self._words)
        self._globs = {joined, joined.removesuffix(" *")}
        self.is_blanket = not joined.strip("*")

    def allows(self, part: SimpleCommand) -> bool:
        """Whether the command matches strictly, as allow rules need: `git *` does not match `./git`.

        Nor does it match `PATH=. git`.
        """
        if self.is_blanket:
            return True
        # A quoted space in the program or a variable must not be taken for the end of that word.
        if any(" " in word and word not in self._words for word in (*part.variables, part.words[0])):
            return False
        spellings = [
            " ".join([*part.variables, name, *part.arguments]) for name in (part.words[0], part.program)
        ]
        if "/" in part.program and "/" not in self._text:
            return False
        if part.variables and "=" not in self._text:
            return False
        if part.words[0] in self._words[1:]:
            spellings += part.wrappers  # `timeout * pytest *` means the pytest that timeout runs
        return any(map(self._matches, spellings))

    def is_line(self, line: str) -> bool:
        """Whether the pattern is exactly this whole command line, including its operators."""
        return "*" not in self._text and self._text == line.strip()

    def matches_loosely(self, part: SimpleCommand) -> bool:
        """Whether the command matches with its program's folder ignored, as deny and ask rules need."""
        return any(map(self._matches, _spellings(part)))

    def matches_line(self, line: str) -> bool:
        """Matches a whole line, for a pattern that spans commands, such as `curl *

        sh`.
        """
        return bool(re.search("[|&;<>]", self._text)) and self._matches(" ".join(line.split()))

    def might_match(self, part: SimpleCommand) -> bool:
        """Whether the command could match, for some value of its variables and globs."""
        texts = {text for text in _spellings(part) if not is_known(text)}
        # An unquoted expansion that is empty takes its space with it.
        texts |= {re.sub(f"^{SPLIT}+ | {SPLIT}+(?= |$)", "", text) for text in texts}
        return any(
            self._matches(text) if is_known(text) else _overlap(glob, text)
            for glob in self._globs
            for text in texts
        )

    def _matches(self, text: str) -> bool:
        return any(fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", glob)) for glob in self._globs)


def _spellings(part: SimpleCommand) -> set[str]:
    # "$venv/bin/pytest" is pytest, wherever it lies.
    name = part.words[0] if SPLIT in part.words[0] else part.words[0].rpartition("/")[2]
    forms = [(name, *part.arguments), (part.basename, *part.arguments)]
    if is_known(part.words[0]):
        forms += [part.words, (*part.variables, *part.words)]
    if part.basename == "git":
        forms.append(("git", *git_subcommand(part.arguments)))
    return {" ".join(form) for form in forms}


def _overlap(glob: str, text: str) -> bool:
    """Whether a glob could match a text that has unknown parts, such as a variable's value."""
    pieces = re.split(f"[{SPLIT}{HOLE}]+", text)
    if "*" not in glob:
        return fnmatchcase(glob, "*".join(re.sub(r"[\[?*]", r"[\g<0>]", piece) for piece in pieces))
    # With a wildcard on each side, only the two beginnings and the two ends can disagree.
    head, tail = glob.partition("*")[0], glob.rpartition("*")[2]
    heads_agree = head.startswith(pieces[0]) or pieces[0].startswith(head)
    return heads_agree and (tail.endswith(pieces[-1]) or pieces[-1].endswith(tail))


def pattern_for(part: SimpleCommand, *, on_host: bool) -> str | None:
    """The pattern for an "always" answer. None if any pattern would allow far more than this command."""
    if not part.words[0] or not is_known(part.words[0]):
        return None
    length = _stem_length(part.words, on_host)
    if length is None and _runs_its_input(part.words):
        return None
    words = [*part.variables, *part.words[:length]]
    if (
        any("*" in word or "\n" in word or not is_known(word) for word in words)
        or len(shlex.join(words)) > 200
    ):
        return None
    return shlex.join(words) + ("" if length is None else " *")


def _runs_its_input(words: Sequence[str]) -> bool:
    """Whether it is an interpreter with no script, for which even an exact rule would allow any code."""
    for index, word in enumerate(words):
        if _INTERPRETER.fullmatch(SimpleCommand((word,)).basename):
            rest = words[index + 1 :]
            return "-" in rest or "/dev/stdin" in rest or all(word.startswith("-") for word in rest)
    return False


def _stem_length(words: Sequence[str], on_host: bool) -> int | None:
    """How many leading words to keep in a pattern, as 2 for `git push`. None to keep them all."""
    program = SimpleCommand(tuple(words)).basename
    two = " ".join([program, *words[1:2]])
    if _ONLY_AS_TYPED.fullmatch(program) or _ONLY_AS_TYPED.fullmatch(two):
        return None
    if _INTERPRETER.fullmatch(program):
        if words[1:2] and words[1] == "-m" and words[2:]:
            inner = _stem_length(words[2:], on_host)
            return inner and 2 + inner
        return 2 if words[1:] and re.fullmatch(r"[\w./][\w./-]*\.\w+", words[1]) else None
    if wrapped := unwrap(program, words[1:], None):
        command = wrapped.commands[0] if len(wrapped.commands) == 1 else ()
        inner = _stem_length(command, on_host) if command else None
        return inner and len(words) - len(command) + inner
    if not _HAS_SUBCOMMANDS.fullmatch(program):
        return None if on_host else 1
    length = 3 if _TWO_LEVELS.fullmatch(two) else 2
    return length if len(words) >= length and all(map(_NAME.fullmatch, words[1:length])) else None
