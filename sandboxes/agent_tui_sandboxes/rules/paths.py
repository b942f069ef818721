"""The patterns of `read(...)` and `write(...)`."""

import os
import re
import unicodedata
from pathlib import Path

from ..workspace import PROTECTED_NAMES, Workspace

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class PathPattern:
    """As in .gitignore, a bare name matches at any depth, and a folder covers all that is in it."""

    def __init__(self, text: str, workspace: Workspace) -> None:
        text = os.path.expanduser(text).rstrip("/") or "/"
        if text.startswith("/") or ".." in text.split("/"):
            expressions = [_translate(os.path.realpath(workspace.root / text).rstrip("/"))]
        else:
            anchored = "/" in text or text == "."
            glob = os.path.normpath(f"/{text}").rstrip("/") if anchored else f"/**/{text}"
            expressions = [
                re.escape(_composed(root).rstrip("/")) + _translate(glob) for root in workspace.roots
            ]
        source = f"(?:{'|'.join(expressions)})(?:/.*)?"
        self._exact = re.compile(source, re.DOTALL)
        self._any_case = re.compile(source, re.DOTALL | re.IGNORECASE)

    def matches(self, path: Path, *, any_case: bool) -> bool:
        return bool((self._any_case if any_case else self._exact).fullmatch(_composed(path)))


def is_inside(path: Path, workspace: Workspace) -> bool:
    return any(path.is_relative_to(root) for root in workspace.roots)


def is_protected(path: Path, workspace: Workspace) -> bool:
    inner = [path.relative_to(root) for root in workspace.roots if path.is_relative_to(root)]
    return any(name.casefold() in PROTECTED_NAMES for relative in inner for name in relative.parts)


def _translate(glob: str) -> str:
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", _composed(glob.removesuffix("/**")))
    return "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)


def _composed(path: Path | str) -> str:
    # macOS takes both Unicode forms of an accented name for the same file.
    return unicodedata.normalize("NFC", str(path))
