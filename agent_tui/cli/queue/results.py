"""`queue patch`, `branch` and `clean`."""

import os
import sys
from argparse import Namespace

from agent_tui.errors import UsageError
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import RunRecord, WrongState
from agent_tui.runs.worktrees import remove_stray_worktrees, remove_unused_clones
from agent_tui.util.text import visible
from agent_tui.util.units import counted
from agent_tui_sandboxes.git import results
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.worktrees import BRANCH_PREFIX

from ..inputs import current_workspace
from ..output import print_json, say
from .status import as_json, left_out_note, print_runs


def run_patch(ledger: Ledger, arguments: Namespace) -> None:
    run = ledger.get(arguments.id)
    patch = ledger.patch(run.id)
    if caveat := _caveat(ledger, run):
        say(caveat)
    if sys.stdout.isatty():
        sys.stdout.write(visible(os.fsdecode(patch)))
    else:
        sys.stdout.buffer.write(patch)


def run_branch(ledger: Ledger, arguments: Namespace) -> None:
    run = ledger.get(arguments.id)
    caveat = _caveat(ledger, run)
    if not (run.commit and run.base_commit):
        raise WrongState(caveat)
    if caveat:
        say(caveat)
    name = arguments.name or BRANCH_PREFIX + run.id
    try:
        is_made = results.bring_branch(
            current_workspace().root, name, run.base_commit, run.commit, ledger.pack(run.id)
        )
    except GitError as error:
        raise UsageError(str(error)) from error
    if not is_made:
        raise UsageError(f"The branch {name} is checked out, or has other commits. Give another name.")
    print(name)


def run_clean(ledger: Ledger, arguments: Namespace) -> None:
    now = ledger.store.now()
    ended = [
        it
        for it in ledger.list()
        if it.has_ended and it.updated <= now - (arguments.older_than or 0) * 86_400
    ]
    if arguments.json:
        print_json([as_json(run) for run in ended])
    elif ended:
        print_runs(ended, now)
    if not arguments.yes:
        say(f"Add --yes to forget {counted(len(ended), 'run')}." if ended else "There is no run to forget.")
        return
    for run in ended:
        ledger.remove(run.id)
    removed = counted(remove_stray_worktrees(ledger.store) + remove_unused_clones(idle_seconds=600), "folder")
    say(f"Forgot {counted(len(ended), 'run')}, and removed {removed}. Branches and sessions stay.")


def _caveat(ledger: Ledger, run: RunRecord) -> str | None:
    """Why the run's saved work is incomplete or missing. None if it is complete."""
    if not run.has_ended:
        saved = "This is its work as of its last stop." if run.commit else "It has saved no work yet."
        return f"Run {run.id} has not ended. {saved}"
    if ledger.has_unsaved_work(run.id):
        return f"Run {run.id} could not save its latest work. `agent-tui sessions apply {run.id}` has it."
    return left_out_note(run) or (None if run.commit else f"Run {run.id} changed no file.")
