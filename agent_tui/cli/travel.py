"""`agent-tui undo`, `redo`, `rewind` and `fork`."""

import argparse
import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import asdict, replace

from agent_tui import paths
from agent_tui.core.travel import Plan, Travel, fork_session
from agent_tui.core.travel.keeping import checkpoints_here, share_new_checkpoints
from agent_tui.errors import UsageError
from agent_tui.formats import counted
from agent_tui.models.keys import stored_keys
from agent_tui.stores import chosen_store
from agent_tui.text import visible
from agent_tui.wiring.moving import open_here, setting_of
from agent_tui_sandboxes.checkpoints import Change, Checkpoints
from agent_tui_sandboxes.redaction import Redactor
from agent_tui_sessions.state import State

from .places import add_session_argument, choose_session, current_workspace

_LISTED_FILES = 200


def configure_undo(parser: argparse.ArgumentParser) -> None:
    add_session_argument(parser)
    _add_flags(parser)


configure_redo = configure_undo


def configure_rewind(parser: argparse.ArgumentParser) -> None:
    add_session_argument(parser)
    parser.add_argument("step", metavar="STEP", help="go back to just after it; 0 is before the first")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--files", action="store_true", help="only the files; keep the conversation")
    only.add_argument("--conversation", action="store_true", help="only the conversation; keep the files")
    _add_flags(parser)


def configure_fork(parser: argparse.ArgumentParser) -> None:
    add_session_argument(parser)
    parser.add_argument("step", metavar="STEP", nargs="?", help="the last step to keep (default: everything)")


def _add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--dry-run", action="store_true", help="show the diff, and change nothing")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run_undo(arguments: argparse.Namespace) -> int:
    return _go_back(arguments, Travel.plan_undo)


def run_redo(arguments: argparse.Namespace) -> int:
    return _go_back(arguments, Travel.plan_redo)


def run_rewind(arguments: argparse.Namespace) -> int:
    step = _step(arguments.step)
    files, conversation = not arguments.conversation, not arguments.files
    return _go_back(arguments, lambda travel: travel.plan_rewind(step, files, conversation))


def run_fork(arguments: argparse.Namespace) -> int:
    step = None if arguments.step is None else _step(arguments.step)
    with closing(chosen_store()) as store:
        print(fork_session(store, choose_session(store, arguments.id), step))
    return 0


def _step(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise UsageError(f"STEP must be a step's number, not {text!r}. `agent-tui sessions show` lists them.")
    return int(text)


def _go_back(arguments: argparse.Namespace, make_plan: Callable[[Travel], Awaitable[Plan]]) -> int:
    async def go(travel: Travel) -> Plan:
        try:
            plan = await make_plan(travel)
            if arguments.dry_run:
                return plan
            restored = await travel.apply(plan)
        finally:
            await travel.checkpoints.close()
        changes = [Change(**change.model_dump()) for change in restored.changes]
        return replace(plan, changes=changes, conflicts=restored.conflicts)

    with closing(chosen_store()) as store:
        info = choose_session(store, arguments.id)
        here = current_workspace()
        workspace, _ = setting_of(info, State(store.events(info.id)), here)
        project = store.project_at(workspace.root, workspace.identity)
        with closing(open_here(store, info, project, workspace)) as journal:
            private = [paths.config_folder(), paths.data_folder()]
            folder = checkpoints_here(store, project, journal.state.log)
            checkpoints = Checkpoints(folder, workspace, info.id, private)
            if store.shared:
                share_new_checkpoints(journal, checkpoints, Redactor.from_environment(stored_keys().values()))
            plan = asyncio.run(go(Travel(journal, checkpoints)))
    if workspace.root != here.root:
        plan = replace(plan, summary=f"{plan.summary} in {workspace.root}")
    print(_as_json(info.id, plan, arguments.dry_run) if arguments.json else _as_text(plan, arguments.dry_run))
    return 1 if plan.conflicts else 0


def _as_json(session: str, plan: Plan, dry_run: bool) -> str:
    fields = {
        "session": session,
        "summary": plan.summary,
        "applied": not dry_run,
        "changes": [asdict(change) for change in plan.changes],
        "conflicts": plan.conflicts,
        "uncovered": plan.uncovered,
    }
    return json.dumps(fields | ({"diff": plan.diff} if dry_run else {}))


def _as_text(plan: Plan, dry_run: bool) -> str:
    files = counted(len(plan.changes), "file")
    lines = [f"{plan.summary}: {files} {'would change' if dry_run else 'changed'}."]
    lines += [f"  {change.kind:<9}{change.path}" for change in plan.changes[:_LISTED_FILES]]
    if plan.changes[_LISTED_FILES:]:
        lines.append(f"  and {len(plan.changes) - _LISTED_FILES:,} more; --json lists them all")
    lines += [f"Conflict, left as it is: {conflict}." for conflict in plan.conflicts]
    lines += [f"Note: {note}." for note in plan.uncovered]
    lines = [line.replace("\n", "\\n") for line in lines]
    if dry_run and plan.diff:
        lines += ["", plan.diff.rstrip("\n")]
    elif plan.changes and not dry_run:
        lines.append(f"`agent-tui {'redo' if plan.kind == 'undo' else 'undo'}` reverses this.")
    return visible("\n".join(lines))
