"""Works out from a command's text which files it would change."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .parser import parse_command
from .read_only import is_read_only
from .script import SimpleCommand, is_known


def only_reads(command: str) -> bool:
    script = parse_command(command)
    return script.understood and not script.writes and all(map(is_read_only, script.parts))


def known_writes(command: str, cwd: Path) -> list[Path] | None:
    """Every file that the command can change, or None if its text does not tell."""
    script = parse_command(command)
    is_plain = script.understood and not script.moves and all(map(is_read_only, script.parts))
    if not is_plain or not all(map(is_known, script.writes)):
        return None
    return [_resolved(name, cwd) for name in script.writes]


def overwritten(command: str, cwd: Path) -> list[Path]:
    """The existing files that the command visibly overwrites, as with `> file`."""
    script = parse_command(command)
    names = [name for name in script.writes if not re.search(rf""">>\s*["']?{re.escape(name)}""", command)]
    names += [name for part in script.parts for name in _outputs(part)]
    folders = [cwd, *(cwd / move for move in script.moves if is_known(move))]
    paths = (_resolved(name, folder) for name in filter(is_known, names) for folder in folders)
    return [path for path in paths if os.path.isfile(path)]


def _outputs(part: SimpleCommand) -> Iterator[str]:
    operands = [word for word in part.arguments if not word.startswith("-")]
    options = "".join(word for word in part.arguments if re.match(r"-\w", word))
    match part.basename:
        case "truncate" | "shred":
            yield from operands
        case "tee" if "a" not in options:
            yield from operands
        case "sed" | "perl" if "i" in options:
            yield from operands
        case "cp" | "mv" | "install" | "rsync":
            yield from operands[-1:]
        case "dd":
            yield from (word.removeprefix("of=") for word in operands if word.startswith("of="))


def _resolved(name: str, cwd: Path) -> Path:
    return Path(os.path.realpath(cwd / os.path.expanduser(name)))
