"""What a command line would do, as far as its text tells."""

import re
from dataclasses import dataclass, field

from .words import SPLIT

_SYSTEM_PROGRAM = re.compile(r"(?:/usr)?/bin/([^/]+)")
_HARMLESS_VARIABLE = re.compile(
    r"CI|DEBUG|TZ|TERM|COLUMNS|LANG|LC_[A-Z]+|(NO|FORCE)_COLOR|NODE_ENV|RUST_(LOG|BACKTRACE)"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
)


@dataclass(frozen=True)
class SimpleCommand:
    """One program with its arguments."""

    words: tuple[str, ...]
    variables: tuple[str, ...] = ()  # NAME=VALUE, for those that could change what the program does
    # False where allowing another part settles it: `timeout` round a command, or the command under `sudo`.
    # Deny and ask rules still see it.
    needs_leave: bool = True
    wrappers: tuple[str, ...] = ()  # the commands that lead to this one, such as `timeout 5 pytest`

    @property
    def program(self) -> str:
        """The name that rules know it by. A path is kept, unless it leads to the system's own programs."""
        system = _SYSTEM_PROGRAM.fullmatch(self.words[0])
        return system[1] if system and SPLIT not in system[1] else self.words[0]

    @property
    def basename(self) -> str:
        """What it may be, wherever it lies and whatever the file system makes of case."""
        return self.words[0] if SPLIT in self.words[0] else self.words[0].rpartition("/")[2].lower()

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[1:]


UNKNOWN = SimpleCommand((SPLIT,))


@dataclass
class Script:
    parts: list[SimpleCommand] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)  # the targets of redirects
    reads: list[str] = field(default_factory=list)
    moves: list[str] = field(default_factory=list)  # the targets of `cd`, in order
    understood: bool = True  # if not, the lists hold what could be made out
    nodes: int = 0  # in its syntax tree, and in those of the scripts inside it


def is_harmless_variable(name: str) -> bool:
    return bool(_HARMLESS_VARIABLE.fullmatch(name))


def is_local_variable(name: str) -> bool:
    """Whether setting it in the shell, with no `export`, leaves later programs as they were."""
    ordinary = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and not re.search(r"_proxy$|^npm_", name)
    return bool(ordinary) or is_harmless_variable(name)
