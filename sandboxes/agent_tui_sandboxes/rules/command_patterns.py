"""The patterns of `shell(...)` and `host(...)`."""

import re
import shlex
from fnmatch import fnmatchcase

from .read_only import git_subcommand
from .script import Part
from .words import HOLE, SPLIT, is_known


class CommandPattern:
    """`*` stands for any text. A trailing ` *` also stands for no arguments at all."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._words = shlex.split(text) or [""]
        except ValueError:
            self._words = text.split()
        joined = " ".join(self._words)
        self._globs = {joined, joined.removesuffix(" *")}
        self.is_blanket = not joined.strip("*")

    def allows(self, part: Part) -> bool:
        """Strict: `git *` covers neither `./git` nor `PATH=. git`."""
        if self.is_blanket:
            return True
        # A space inside one of these words must not pass for the end of that word.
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
        """Whether it spells out this whole command line, operators and all."""
        return "*" not in self._text and self._text == line.strip()

    def catches(self, part: Part) -> bool:
        """Loose, for deny and ask rules: the program counts by whatever path it is reached."""
        return any(map(self._matches, _spellings(part)))

    def catches_line(self, line: str) -> bool:
        """For a pattern that spans parts, such as `curl * | sh`."""
        return bool(re.search("[|&;<>]", self._text)) and self._matches(" ".join(line.split()))

    def might_catch(self, part: Part) -> bool:
        """Whether some value of the part's unknown text would make it match."""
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


def _spellings(part: Part) -> set[str]:
    # "$venv/bin/pytest" is pytest, wherever it lies.
    name = part.words[0] if SPLIT in part.words[0] else part.words[0].rpartition("/")[2]
    forms = [(name, *part.arguments), (part.basename, *part.arguments)]
    if is_known(part.words[0]):
        forms += [part.words, (*part.variables, *part.words)]
    if part.basename == "git":
        forms.append(("git", *git_subcommand(part.arguments)))
    return {" ".join(form) for form in forms}


def _overlap(glob: str, text: str) -> bool:
    """Whether a glob and a text with at least one hole can be the same string."""
    pieces = re.split(f"[{SPLIT}{HOLE}]+", text)
    if "*" not in glob:
        return fnmatchcase(glob, "*".join(re.sub(r"[\[?*]", r"[\g<0>]", piece) for piece in pieces))
    # With a wildcard on each side, only the two beginnings and the two ends can disagree.
    head, tail = glob.partition("*")[0], glob.rpartition("*")[2]
    heads_agree = head.startswith(pieces[0]) or pieces[0].startswith(head)
    return heads_agree and (tail.endswith(pieces[-1]) or pieces[-1].endswith(tail))
