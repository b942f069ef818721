"""Carries over what the model cannot see: line endings, look-alike characters and stray bytes."""

from collections.abc import Sequence

from agent_tui_sandboxes.files.diffs import line_changes, split_lines
from agent_tui_sandboxes.files.lookalikes import fold
from agent_tui_sandboxes.util.encoding import REPLACEMENT, STRAY, printable

from ..base import ToolError
from .typography import keep_typography


def as_shown(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))


def ending_at(text: str, position: int) -> str:
    """The ending of the line at a position, else of the one before it."""
    end = text.find("\n", position)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def restyle(original: str, believed: str, wanted: str, ending: str) -> str:
    """`wanted` in the style of `original`, which the model took to be `believed`, line for line.

    Lines that it left alone keep their bytes. `ending` is for new lines with no neighbour to go by.
    """
    old, old_endings = _split(original)
    seen, new = believed.split("\n"), wanted.split("\n")
    own = dict(zip(seen, old, strict=False))
    lines: list[tuple[str, int]] = []  # each with the number of the old line whose ending it takes
    done = 0
    for change in line_changes(seen, new):
        lines += [(old[number], number) for number in range(done, change.old_start)]
        replaced = old[change.old_start : change.old_end]
        typed = new[change.new_start : change.new_end]
        kept = keep_typography(replaced, seen[change.old_start : change.old_end], typed)
        moved = [
            own[it] if _is_lookalike(own.get(it), it) else line for it, line in zip(typed, kept, strict=True)
        ]
        added = _with_stray_bytes(moved, replaced)
        nearest = max(0, change.old_end - 1)
        lines += [(line, min(change.old_start + index, nearest)) for index, line in enumerate(added)]
        done = change.old_end
    lines += [(old[number], number) for number in range(done, len(old))]
    endings = [*old_endings, ending]
    return "".join(line + endings[number] for line, number in lines[:-1]) + lines[-1][0]


def _is_lookalike(original: str | None, typed: str) -> bool:
    return original is not None and original != typed and fold(original) == fold(typed)


def _split(text: str) -> tuple[list[str], list[str]]:
    """The lines, and the endings between them."""
    endings = ["\r\n" if line.endswith("\r\n") else "\n" for line in split_lines(text) if line.endswith("\n")]
    return text.replace("\r\n", "\n").split("\n"), endings


def _with_stray_bytes(new: Sequence[str], replaced: Sequence[str]) -> Sequence[str]:
    """Puts the original bytes back where the model copied the character that stood for them."""
    before, after = "\n".join(replaced), "\n".join(new)
    if REPLACEMENT not in after or not STRAY.search(before):
        return new
    originals = [character for character in before if printable(character) == REPLACEMENT]
    first, *pieces = after.split(REPLACEMENT)
    if len(originals) != len(pieces):
        raise ToolError(
            f"Each {REPLACEMENT} stands for a byte that is not text, and it is unclear which to keep. "
            "Make a smaller edit that leaves them out."
        )
    return (first + "".join(byte + piece for byte, piece in zip(originals, pieces, strict=True))).split("\n")
