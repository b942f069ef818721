"""How `grep` and `glob` word what they found, and what they did not look at."""

from agent_tui_sandboxes.files.search import MAX_SEARCHED_BYTES, Found

from ..base import Result


def report(found: Found, things: str, note: str) -> Result:
    remarks = []
    if found.timed_out:
        remarks.append(
            "[The search ran out of time and is incomplete. Simplify the pattern or narrow the path.]"
        )
    elif found.has_more:
        remarks.append(f"[Only the first {found.count} {things}. Narrow the pattern or the path.]")
    elif not found.lines:
        ignored = " Ignored files and folders were skipped; to search one, give it as the path."
        remarks.append(f"No {things}.{ignored if found.ignored else ''}")
    if found.too_large:
        names = _first_few(found.too_large)
        remarks.append(f"[Over {MAX_SEARCHED_BYTES // 10**6} MB, so not searched: {names}. Use the shell.]")
    if found.guessed:
        remarks.append(f"[Not UTF-8, so the encoding is a guess: {_first_few(found.guessed)}.]")
    text = "\n".join([*found.lines, *remarks]) + note
    return Result(text, ok=not found.timed_out, details={"count": found.count})


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:5]) + (", …" if len(names) > 5 else "")
