"""`queue add`: queues or schedules a run."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from agent_tui.cli.options import settings_of
from agent_tui.config import sources, trust
from agent_tui.errors import UsageError
from agent_tui.runs.broker import configured_broker
from agent_tui.runs.launcher import config_of
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import RunSpec
from agent_tui.runs.schedules import Schedules
from agent_tui.util.units import counted
from agent_tui.wiring.launcher import untrusted_settings
from agent_tui_sandboxes.git import results
from agent_tui_sandboxes.git.clones import is_url
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.worktrees import is_by_product, uncommitted
from agent_tui_sandboxes.workspace import Workspace

from ..inputs import batch_prompt, current_workspace
from ..output import print_json, say
from .status import as_json, run_wait
from .times import local_zone, parse_delay, parse_time, show_time
from .workers import RUN_SETTINGS, find_host


def run_add(ledger: Ledger, arguments: Namespace) -> int:
    _check_flags(arguments)
    configured_broker()  # a bad one is refused before anything is queued
    spec = _spec(arguments, ledger.store.now())
    if ledger.store.shared and not is_url(spec.repository):
        say(f"Every host must have {spec.repository}. If not all do, give --repo a git URL.")
    if arguments.cron:
        zone = arguments.timezone or local_zone()
        schedule = Schedules(ledger).add(spec, arguments.cron, zone, arguments.missed or "run")
        _report(arguments, schedule.id, as_json(schedule))
        say(f"Scheduled. Its first run is at {show_time(schedule.due, zone)}.")
        find_host(ledger, spec.lane, None, may_start=not arguments.no_start)
        return 0
    run = ledger.add(spec)
    if not (arguments.wait and arguments.json):
        _report(arguments, run.id, as_json(run))
    say(f"Queued for {show_time(spec.not_before, arguments.timezone)}." if spec.not_before else "Queued.")
    find_host(ledger, spec.lane, None if spec.not_before else run.id, may_start=not arguments.no_start)
    return run_wait(ledger, Namespace(id=run.id, json=arguments.json)) if arguments.wait else 0


def _report(arguments: Namespace, new_id: str, whole: dict[str, Any]) -> None:
    """Prints only the id or the JSON on standard output, for scripts."""
    if arguments.json:
        print_json(whole)
    else:
        print(new_id, flush=True)


def _check_flags(arguments: Namespace) -> None:
    if not arguments.prompt:
        raise UsageError('There is no prompt. Give one, as in: agent-tui queue add "fix the failing test"')
    if arguments.missed and not arguments.cron:
        raise UsageError("--missed goes with --cron.")
    if arguments.timezone and not (arguments.cron or arguments.at):
        raise UsageError("--timezone goes with --at or --cron.")
    if arguments.wait and arguments.cron:
        raise UsageError("A schedule does not end, so there is nothing to wait for. Leave out --wait.")
    if arguments.trust and is_url(arguments.repo or ""):
        raise UsageError("Only a checkout's config can be trusted. Give the settings as flags instead.")


def _spec(arguments: Namespace, now: float) -> RunSpec:
    not_before = None
    if arguments.at:
        not_before = parse_time(arguments.at, arguments.timezone, now)
    elif arguments.delay:
        not_before = now + parse_delay(arguments.delay)
    words = " ".join(arguments.prompt)
    spec = RunSpec(
        repository=arguments.repo or "",
        # Only when asked to: a loop that reads its tasks from a pipe would lose them all to the first run.
        prompt=(batch_prompt(words, resuming=False) or "") if words == "-" else words,
        settings=_variables() | settings_of(arguments),
        base=arguments.base,
        not_before=not_before,
        make_branch=not arguments.no_branch,
        lane=arguments.lane,
    )
    if is_url(spec.repository):
        return spec
    try:
        return _in_checkout(spec, arguments, is_for_later=bool(not_before or arguments.cron))
    except GitError as error:
        raise UsageError(str(error)) from error


def _variables() -> dict[str, Any]:
    """This shell's AGENT_TUI_ settings, to store with the run: its host has a different environment."""
    found = {key: value for layer in sources.read_variables() for key, value in layer.values.items()}
    return {key: to_jsonable_python(value) for key, value in found.items() if key in RUN_SETTINGS}


def _in_checkout(spec: RunSpec, arguments: Namespace, is_for_later: bool) -> RunSpec:
    """Completes the spec of a run on a local checkout.

    An immediate run is pinned to the current commit. A later one starts from the branch as it is then.
    """
    if arguments.repo and not Path(arguments.repo).expanduser().is_dir():
        raise UsageError(f"--repo {arguments.repo} is neither a folder nor a git URL.")
    workspace = Workspace.around(Path(arguments.repo).expanduser()) if arguments.repo else current_workspace()
    root = workspace.root
    with results.git_in(root) as git:
        left = [name for name in uncommitted(git) if not is_by_product(name)]
        branch = git.layout.branch
    commit = results.resolve(root, spec.base or "HEAD")
    if arguments.trust:
        trust.grant(root, trust.fingerprint(root, sources.read_repository(root)))
    if left_out := untrusted_settings(config_of(spec, root)):
        say(f"Left out of this repository's config until you pass --trust: {left_out}")
    if left and not spec.base:
        say(f"A run starts from a commit, without your uncommitted changes to {counted(len(left), 'file')}.")
    base = (spec.base or branch) if is_for_later else commit
    place = {"repository": str(root), "start": workspace.display(workspace.start), "base": base}
    return spec.model_copy(update=place)
