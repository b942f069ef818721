"""Makes a workspace's files those of a checkpoint, whatever they are now."""

from collections.abc import Iterator

from .restore import apply_edits
from .store import Checkpoints
from .trees import EXPECTED, Difference, Trees, has_content, is_ignored


async def reset_to(checkpoints: Checkpoints, target: str) -> list[str]:
    """Returns the paths that could not be made so. What the checkpoint does not cover is left as it is."""
    written, missed = await checkpoints.in_thread(_reset, checkpoints, target)
    await checkpoints.snapshot(written)  # so that those which git ignores stay in diffs
    return missed


def _reset(checkpoints: Checkpoints, target: str) -> tuple[list[str], list[str]]:
    trees = checkpoints.trees
    hidden = list(_hidden_files(trees, checkpoints.take().id, target))
    differences = list(trees.differences(checkpoints.take(hidden).id, target))
    missed = {it.path for it in differences if _is_out_of_reach(it, trees)}
    # Ignored files that the checkpoint does not know are this folder's own, such as what a set-up made.
    wanted = (it for it in differences if it.covered and (it.new or not it.ignored))
    edits = {it.path: it for it in wanted if it.path not in missed}
    missed.update(apply_edits(checkpoints, edits).conflicts)
    written = [path for path, edit in edits.items() if has_content(edit.new) and not is_ignored(edit.new)]
    return [path for path in (*hidden, *written) if path not in missed], sorted(missed)


def _hidden_files(trees: Trees, now: str, target: str) -> Iterator[str]:
    """Those that the target covers and a new snapshot does not, such as a dependency that a tool edited."""
    for path, old, _ in trees.differences(now, target):
        if old and old.kind == "uncovered" and (entry := trees.find(target, path)):
            found = [(path, entry), *trees.walk(entry, f"{path}/")]
            yield from (name for name, it in found if has_content(it) and not is_ignored(it))


def _is_out_of_reach(difference: Difference, trees: Trees) -> bool:
    wanted = difference.new
    if wanted and wanted.kind == "uncovered":
        return wanted.why not in EXPECTED and difference.old is None
    if wanted and has_content(wanted):
        return not (difference.covered and trees.objects.has(wanted.id))
    return False
