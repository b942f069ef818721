"""Runs ripgrep over files and folders that a walk has listed, to find the lines that match a pattern.

Only line numbers come back. ripgrep opens files by name, which a link can redirect, so the text that is
shown is read again through `confinement`.
"""

import os
import re
import stat
import subprocess
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise

from ..git.host_git import host_program
from ..workspace import Workspace
from .stamps import Signature, signature_of
from .walk import Entry, FileGroup

_MAX_LINES = 256  # reported for one file
_OPTIONS = (
    *("--no-config", "--no-ignore", "--no-messages", "--no-mmap", "--text", f"--max-count={_MAX_LINES}"),
    *("--with-filename", "--heading", "--null", "--line-number", "--max-columns=1", "--stats"),
    *("--hidden", "--max-depth=1"),
)
_FILE_OUTPUT = re.compile(rb"(\.?/[^\0]*)\0((?:\d+:.*\n)+)")
_FILES_SEARCHED = re.compile(rb"\n(\d+) files searched\n[^\0]*\Z")
_POLL_SECONDS = 0.05

_CHARACTER = r"\\[^0-9A-Za-z]|\\[tnr]|[^\\]"
_ANY_I = "[iİı]"  # `regex` ignores the case of the Turkish letters too
_ASCII = re.compile(rf"\\x\{{[2-7].\}}|{re.escape(_ANY_I)}")  # as `_escape` writes it
_WORD = re.compile("x{3,}")  # a shorter one is on too many lines
_FLAGS = re.compile(r"\(\?[ims]+\)")
_CLASS_MEMBER = re.compile(rf"(\\[wWdDsS])|({_CHARACTER})(?:-({_CHARACTER}))?|.", re.DOTALL)
_TOKEN = re.compile(
    rf"""(?P<same>\A{_FLAGS.pattern}|\\[wWdDsS]|\\[bB](?!\{{)|[.|])
    |(?P<anchor>[$^])
    |(?P<repeat>[*+?]|\{{\d+(?:,\d*)?\}})[?+]?
    |(?P<lookaround>\(\?<?[=!])
    |(?P<group>\((?:\?(?:[:>]|P?<\w+>)|(?![?*])))
    |(?P<end>\))
    |(?P<backreference>\\[1-9](?!\d))
    |(?P<set>\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\])
    |(?P<character>(?![(\[]|\{{[\d,deis])(?:{_CHARACTER}))
    |(?P<unknown>.)""",
    re.VERBOSE | re.DOTALL,
)


def ripgrep_program(workspace: Workspace) -> str | None:
    """The copy that was installed with us, else one on PATH. Never one that the agent can replace."""
    return host_program("rg", workspace, first=[sysconfig.get_path("scripts")])


def pattern_options(pattern: str) -> list[str] | None:
    """ripgrep's options for a valid pattern of the `regex` package, or None if it uses something rare.

    They find the same lines and a few more, since ripgrep lacks look-around and cannot guess an encoding.
    """
    if (parts := _translate(pattern)) is None:
        return None
    flags = parts.pop(0) if parts and _FLAGS.fullmatch(parts[0]) else ""
    if "i" in flags:
        parts = [_ANY_I if part in map(_escape, "iI") else part for part in parts]
    bars = [-1, *(at for at, part in enumerate(parts) if part == "|"), len(parts)]
    branches = [_in_any_encoding(parts[before + 1 : after]) for before, after in pairwise(bars)]
    if all(branches):
        return [f"--regexp={flags}{'|'.join(branches)}"]
    # Any file with a NUL or with invalid UTF-8, which this option turns into U+FFFD, may match.
    return ["--encoding=utf-8", rf"--regexp={flags}{''.join(parts)}|\x00|\x{{FFFD}}"]


def _in_any_encoding(branch: list[str]) -> str:
    """Widens a branch around its longest ASCII word, which every match holds. Empty if it has none.

    The word may then also stand beside any bytes beyond ASCII, or be in UTF-16 or UTF-32.
    """
    is_fixed = (_ASCII.fullmatch(part) and after[0] not in "*+?{" for part, after in pairwise([*branch, "."]))
    words = _WORD.finditer("".join("x" if it else " " for it in is_fixed))
    if not (word := max(words, key=lambda it: len(it[0]), default=None)):
        return ""
    before, after = "".join(branch[: word.start()]), "".join(branch[word.end() :])
    before = before and rf"(?:{before}|(?-u:[\x80-\xff].*))"
    after = after and rf"(?:{after}|(?-u:.*[\x80-\xff]))"
    letters = branch[word.start() : word.end()]
    # Both for speed: ASCII's word boundaries are enough here, and the forms must not end in the same byte.
    widened = re.sub(r"\\[bB]", r"(?-u:\g<0>)", before + "".join(letters) + after)
    wide_forms = (gap.join(letters[:-1]) + gap for gap in (r"\x00", r"\x00{3}"))
    return "|".join([widened, *wide_forms])


def _translate(pattern: str) -> list[str] | None:
    """The pattern's parts in ripgrep's syntax. A group is one part."""
    parts: list[str] = []
    groups: list[tuple[int, bool]] = []  # where each open group starts, and whether it is a look-around
    for token in _TOKEN.finditer(pattern):
        kind = token.lastgroup or "unknown"
        if kind == "unknown" or (kind == "end" and not groups):
            return None
        if kind in ("group", "lookaround"):
            groups.append((len(parts), kind == "lookaround"))
            parts.append("(?:")
        elif kind == "end":
            start, is_lookaround = groups.pop()
            parts[start:] = ["(?:)" if is_lookaround else "".join(parts[start:]) + ")"]
        else:
            parts.append(_translate_token(kind, token[kind]))
    return parts


def _translate_token(kind: str, text: str) -> str:
    match kind:
        case "anchor":
            return f"(?R:{text})"  # a carriage return ends a line too
        case "backreference":
            return "(?:.*)"
        case "character":
            return _escape(text)
        case "set":
            return _translate_set(text)
    return text


def _translate_set(text: str) -> str:
    opening = "[^" if text.startswith("[^") else "["
    members = _CLASS_MEMBER.findall(text[len(opening) : -1])
    if "[:" in text[1:] or not all(map(any, members)):  # ripgrep's POSIX classes hold only ASCII
        return "."
    ranges = (named or "-".join(map(_escape, filter(None, ends))) for named, *ends in members)
    return f"{opening}{''.join(ranges)}]"


def _escape(character: str) -> str:
    return character if character in (r"\t", r"\n", r"\r") else rf"\x{{{ord(character[-1]):x}}}"


class RipgrepRun:
    """One ripgrep process, which starts at once. It skips files over `max_bytes`.

    A folder whose files are all wanted is named instead of them, which spares us a look at each.
    """

    def __init__(
        self, command: Sequence[str], groups: Sequence[FileGroup], workspace: Workspace, max_bytes: int
    ) -> None:
        self.groups = groups
        self._max_bytes = max_bytes
        self._folders = _folders_above(groups, workspace)
        files = [it.prefix.real + name for it in groups if not it.is_whole for name in it.names]
        self._skipped = {path for path in files if not _is_small_file(path, max_bytes)}
        paths = [it.prefix.real for it in groups if it.is_whole]
        paths += [path for path in files if path not in self._skipped]
        self._top = top = os.path.join(workspace.root, "")
        paths = [f"./{it[len(top) :]}" if it.startswith(top) else it for it in paths]  # quicker to open
        self._process: subprocess.Popen[bytes] | None = None
        if paths and all(self._folders.values()):
            with suppress(OSError):
                self._process = subprocess.Popen(
                    [*command, *_OPTIONS, f"--max-filesize={max_bytes}", "--", *paths],
                    cwd=top,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env={},
                )

    def candidates(
        self, check_time: Callable[[], None], large: set[str]
    ) -> Iterator[tuple[Entry, list[int] | None]]:
        """The files that may match, with the lines (from 0) that may if it is UTF-8, or None for all lines.

        Every file may if ripgrep failed, and so may those under a folder that changed meanwhile.
        `large` is a hint of which files it skips, and is added to.
        """
        output = self._wait(check_time)
        found = {
            os.path.join(self._top, os.fsdecode(path).removeprefix("./")): lines
            for path, lines in _FILE_OUTPUT.findall(output)
        }
        found |= dict.fromkeys(self._in_doubt(output, large), b"")
        prefixes = {*found, *(path[: path.rfind("/") + 1] for path in found)}
        for group in self.groups:
            for name in group.names if group.prefix.real in prefixes else ():
                if (lines := found.get(group.prefix.real + name)) is not None:
                    yield group.entry(name), _line_numbers(lines)

    def _in_doubt(self, output: bytes, large: set[str]) -> Iterable[str]:
        """The files for which ripgrep's answer does not count."""
        paths = [group.prefix.real + name for group in self.groups for name in group.names]
        if not (searched := _FILES_SEARCHED.search(output)):
            return paths
        # Swapping a link in and out changes its folder. What ripgrep saw under it may have been outside.
        changed = tuple(f"{path}/" for path, known in self._folders.items() if _signature(path) != known)
        if changed:
            return [it for it in paths if it.startswith(changed) or not _is_small_file(it, self._max_bytes)]
        return self._unsearched(paths, int(searched[1]), large)

    def _unsearched(self, paths: list[str], searched: int, large: set[str]) -> set[str]:
        """The files that ripgrep skipped, of which it tells only the number."""
        skipped = set(self._skipped)
        for path in chain(large.intersection(paths), paths):
            if searched + len(skipped) == len(paths):
                break
            if not _is_small_file(path, self._max_bytes):
                skipped.add(path)
        large |= skipped
        return skipped

    def _wait(self, check_time: Callable[[], None]) -> bytes:
        """ripgrep's output, or b"" if it failed."""
        while self._process:
            check_time()
            with suppress(subprocess.TimeoutExpired):
                output, error = self._process.communicate(timeout=_POLL_SECONDS)
                return output if not error and self._process.returncode in (0, 1, 2) else b""
        return b""

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def _line_numbers(output: bytes) -> list[int] | None:
    lines = output.split(b"\n")[:-1]
    return [int(line.partition(b":")[0]) - 1 for line in lines] if 0 < len(lines) < _MAX_LINES else None


def _folders_above(groups: Sequence[FileGroup], workspace: Workspace) -> dict[str, Signature]:
    """The signatures of the workspace's folders on the way to these files."""
    roots = tuple(os.path.join(root, "") for root in workspace.roots)
    folders = {it.prefix.real[:-1]: it.signature for it in groups if it.signature}
    for path in [*folders, *(it.prefix.real for it in groups if not it.signature)]:
        while (path := path.rpartition("/")[0]) and path not in folders and f"{path}/".startswith(roots):
            folders[path] = _signature(path)
    return folders


def _signature(folder: str) -> Signature:
    """It changes when an entry of the folder is replaced. Empty if that is no longer a folder."""
    try:
        found = os.lstat(folder or "/")
    except OSError:
        return ()
    return signature_of(found) if stat.S_ISDIR(found.st_mode) else ()


def _is_small_file(path: str, max_bytes: int) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_size <= max_bytes
