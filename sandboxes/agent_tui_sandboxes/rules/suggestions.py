"""The pattern that an "always" answer grants for a command."""

import re
import shlex
from collections.abc import Sequence

from .script import Part
from .words import is_known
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


def pattern_for(part: Part, *, on_host: bool) -> str | None:
    """None where no pattern would cover this command without covering far more."""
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
    """An interpreter with no program named runs whatever it is fed, so even an exact rule is a blanket."""
    for index, word in enumerate(words):
        if _INTERPRETER.fullmatch(Part((word,)).basename):
            rest = words[index + 1 :]
            return "-" in rest or "/dev/stdin" in rest or all(word.startswith("-") for word in rest)
    return False


def _stem_length(words: Sequence[str], on_host: bool) -> int | None:
    """How many words say what the command is for. None if it takes them all."""
    program = Part(tuple(words)).basename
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
