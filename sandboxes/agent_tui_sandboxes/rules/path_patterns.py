"""The patterns of `read(...)` and `write(...)`."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from ..files.lookalikes import fold_name
from ..workspace import PROTECTED_NAMES, Workspace

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class PathPattern:
    """As in .gitignore, a bare name matches at any depth, and a folder covers all that is in it."""

    def __init__(self, text: str, workspace: Workspace) -> None:
        text = os.path.expanduser(text).rstrip("/") or "/"
        if text.startswith("/") or ".." in text.split("/"):
            folders, glob = [""], os.path.realpath(workspace.root / text).rstrip("/")
        else:
            anchored = "/" in text or text == "."
            glob = os.path.normpath(f"/{text}").rstrip("/") if anchored else f"/**/{text}"
            folders = [str(root).rstrip("/") for root in workspace.roots]
        self._exact = re.compile(_expression(folders, glob, _composed), re.DOTALL)
        self._loose = re.compile(_expression(folders, glob, fold_name), re.DOTALL | re.IGNORECASE)

    def matches(self, path: Path, *, any_case: bool) -> bool:
        """With `any_case`, as for rules that restrict, look-alike characters match too."""
        if self._exact.fullmatch(_composed(str(path))):
            return True
        return any_case and bool(self._loose.fullmatch(fold_name(str(path))))


def is_in_workspace(path: Path, workspace: Workspace) -> bool:
    return any(path.is_relative_to(root) for root in workspace.roots)


def is_protected_path(path: Path, workspace: Workspace) -> bool:
    inner = [path.relative_to(root) for root in workspace.roots if path.is_relative_to(root)]
    return any(name.casefold() in PROTECTED_NAMES for relative in inner for name in relative.parts)


def _expression(folders: Sequence[str], glob: str, spell: Callable[[str], str]) -> str:
    starts = "|".join(re.escape(spell(folder)) for folder in folders)
    return f"(?:{starts}){_translate(spell(glob))}(?:/.*)?"


def _translate(glob: str) -> str:
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", glob.removesuffix("/**"))
    return "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)


def _composed(path: str) -> str:
    # macOS takes both Unicode forms of an accented name for the same file.
    return unicodedata.normalize("NFC", path)
