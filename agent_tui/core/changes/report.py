"""Tells the model which files a command changed, or that a command meant to edit changed none."""

import re
from collections.abc import Sequence

from agent_tui.util.text import one_line
from agent_tui_sandboxes.checkpoints.compare import Change
from agent_tui_sessions.records import FileChange

_MOST_NAMED = 10
_MOST_IGNORED = 3
NO_EFFECT = "[No file in the workspace changed.]"
# Programs, with their arguments, that exit with 0 whether or not they changed anything.
_EDITS = re.compile(
    r"(g?sed|perl|ruby)\b.* (-[aElnprsuwz0-9]*i\S*|--in-place\S*)( |$)|g?awk\b.* inplace\b"
    r"|(patch|git apply|ed|ex|sd|tee|dos2unix|unix2dos)( |$)|(gofmt|goimports|shfmt)\b.* -w\b"
    r"|(black|isort|ruff format|cargo fmt|rustfmt|go fmt)( |$)|.* --(fix|write|in-place)( |$)",
    re.DOTALL,
)
_ONLY_CHECKS = re.compile(r" (--(check|diff|dry-run|stat)\b|/tmp/|/dev/)")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl")
_SCRIPT_WRITES = re.compile(r"""\b(write_text|write_bytes|writeFile\w*)\(|\bopen\([^\n]*["'][wa]b?["']""")


def change_report(
    command: str, changes: Sequence[FileChange], has_ended: bool, ignored: Sequence[Change] = ()
) -> str:
    """The note that tells the model which files a command changed.

    If none changed, it is empty unless the command has ended and was meant to write.
    """
    if not changes and not ignored:
        return NO_EFFECT if has_ended and _is_meant_to_write(command) else ""
    lines = [f"[Files changed: {_first(list(map(_describe, changes)), _MOST_NAMED)}.]"] if changes else []
    # Logs and reports change all the time, so of ignored files only losses are named.
    if deleted := [one_line(change.path, 200) for change in ignored if change.kind == "deleted"]:
        lines.append(f"[Ignored files deleted: {_first(deleted, _MOST_IGNORED)}.]")
    elif not changes and _is_meant_to_write(command):
        names = [one_line(change.path, 200) for change in ignored]
        lines.append(f"[Only ignored files changed: {_first(names, _MOST_IGNORED)}.]")
    return "\n".join(lines)


def _first(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f", and {len(names) - most} more" if len(names) > most else "")


def _describe(change: FileChange) -> str:
    name = one_line(change.path, 200)
    if change.kind != "modified":
        return f"{name} ({change.kind})"
    return f"{name} (+{change.added} -{change.removed})" if change.added or change.removed else name


def _is_meant_to_write(command: str) -> bool:
    from agent_tui_sandboxes.rules.commands.parser import parse_command  # loads tree-sitter

    script = parse_command(command)
    lines = (" ".join([part.basename, *part.arguments]) for part in script.parts)
    has_script = any(_INTERPRETER.fullmatch(part.basename) for part in script.parts)
    return (
        any(not target.startswith(("/tmp/", "/dev/")) for target in script.writes)
        or any(_EDITS.match(line) and not _ONLY_CHECKS.search(line) for line in lines)
        or (has_script and bool(_SCRIPT_WRITES.search(command)))
    )
