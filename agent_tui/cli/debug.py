"""`agent-tui replay`, `bisect` and `why`."""

import argparse
import asyncio
import json
import os
import signal
import sys
import textwrap
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_tui.core.changes.file_log import step_name
from agent_tui.errors import UsageError
from agent_tui.history.checkpoint_storage import local_checkpoints
from agent_tui.util.text import clip, one_line, plain, visible
from agent_tui.util.units import counted
from agent_tui.wiring.stored_sessions import workspace_and_settings
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.checkpoints.compare import MAX_TEXT_BYTES
from agent_tui_sandboxes.checkpoints.scratch_copy import ScratchCopy
from agent_tui_sandboxes.files.diffs import split_lines
from agent_tui_sandboxes.util.entry_points import SandboxNames
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import Checked, ToolFinished
from agent_tui_sessions.state import State
from agent_tui_sessions.store import SessionInfo, Store

from .inputs import add_session_argument, choose_session, current_project, current_workspace

if TYPE_CHECKING:
    from agent_tui.core.tool_environment import ToolEnvironment
    from agent_tui.history.bisect import Finding, Point, Trial
    from agent_tui.history.blame import Origin


def configure_replay(parser: argparse.ArgumentParser) -> None:
    add_session_argument(parser)
    parser.add_argument("--sandbox", choices=SandboxNames(), help="default: the session's")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def configure_bisect(parser: argparse.ArgumentParser) -> None:
    configure_replay(parser)
    parser.add_argument("--check", metavar="CMD", required=True, help="exits with 0 while all is well")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, default=600, help="for each run (600)")
    parser.add_argument(
        "--every-step", action="store_true", help="try each step in order: finds mended breaks"
    )


def configure_why(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("place", metavar="FILE:LINE", help="a line of a file as it is now")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run_replay(arguments: argparse.Namespace) -> int:
    return _on_session(arguments, _replay)


def run_bisect(arguments: argparse.Namespace) -> int:
    if not arguments.check.strip() or not arguments.timeout > 0:
        raise UsageError("--check needs a command, and --timeout a number of seconds above 0.")
    return _on_session(arguments, _bisect)


def run_why(arguments: argparse.Namespace) -> int:
    from agent_tui.history.blame import origin_of

    path, text, line = _read_place(arguments.place)
    with closing(chosen_store()) as store:
        origin = origin_of(store, current_project(store), path, text, line)
    if arguments.json:
        print(json.dumps(_origin_fields(origin) if origin else {"session": None, "step": None}))
    elif origin:
        print(visible(f"{path}:{line}  {one_line(split_lines(text)[line - 1])}\n\n{_origin_text(origin)}"))
    else:
        print(visible(f"No step of this project's sessions wrote {path}:{line}."))
    return 0 if origin else 1


class _SessionCopy:
    """A stored session, from which a scratch copy of its files can be made."""

    def __init__(self, store: Store, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.info: SessionInfo = choose_session(store, arguments.id)
        self.state = State(store.events(self.info.id))
        self._folder = local_checkpoints(store, self.info.project, self.state.log)

    @asynccontextmanager
    async def scratch(self, first: str, check: bool) -> AsyncIterator[tuple[ScratchCopy, "ToolEnvironment"]]:
        """Yields a scratch copy of checkpoint `first`, and a sandbox on it.

        With `check`, the copy includes the dependencies, and commands start in the user's current folder.
        """
        from agent_tui.history.replay import first_folder
        from agent_tui.wiring.tool_environment import scratch_environment

        workspace, settings = workspace_and_settings(
            self.info, self.state, current_workspace(), self.arguments.sandbox
        )
        if not check:
            workspace = replace(workspace, start=workspace.root / first_folder(self.state))
        former = {Path(event.workspace) for event in self.state.log if event.type == "configured"}
        scratch = ScratchCopy(self._folder, workspace, former, all_dependencies=check)
        try:
            scratch.check_out(first)
            async with scratch_environment(
                settings, self.info.project, self.state, scratch, _say
            ) as tool_env:
                yield scratch, tool_env
        finally:
            scratch.remove()
            _say("\n".join(sorted(scratch.notes)))


def _on_session(
    arguments: argparse.Namespace, work: Callable[[_SessionCopy], Coroutine[Any, Any, int]]
) -> int:
    with closing(chosen_store()) as store:
        run = _SessionCopy(store, arguments)
    # Like Ctrl+C, so that the sandbox and the copy are cleared away.
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        return asyncio.run(work(run))
    finally:
        signal.signal(signal.SIGTERM, previous)


def _say(text: str) -> None:
    if text:
        print(plain(text), file=sys.stderr, flush=True)


async def _replay(run: _SessionCopy) -> int:
    from agent_tui.history.bisect import points_of
    from agent_tui.history.replay import Replay

    steps = []
    for first in points_of(run.state)[:1]:
        async with run.scratch(first.checkpoint, check=False) as (scratch, tool_env):
            async for step in Replay(scratch, tool_env).run(run.state):
                steps.append(step)
                why = f" ({step.reasons[0]})" if step.verdict == "skipped" else ""
                name = step_name(step.step, step.sub_step)
                _say(f"{name:>4}  {step.verdict:<8}{one_line(step.title, 80)}{why}")
    mismatch = next((step for step in steps if step.verdict == "differs"), None)
    skipped = [step.step for step in steps if step.verdict == "skipped"]
    if run.arguments.json:
        fields = {
            "session": run.info.id,
            "step": mismatch and mismatch.step,
            "steps": [asdict(step) for step in steps],
        }
        print(json.dumps(fields))
    elif mismatch:
        reasons = "".join(f"\n  {one_line(reason)}" for reason in mismatch.reasons[:20])
        name = step_name(mismatch.step, mismatch.sub_step)
        print(visible(f"Step {name} differs: {one_line(mismatch.title)}{reasons}"))
        _print_part("From the recorded files to the replayed ones", mismatch.diff)
        _print_part("Its output now", mismatch.output)
    else:
        rerun = counted(len(steps) - len(skipped), "step")
        print(f"No difference: {rerun} rerun{f', {len(skipped)} skipped' if skipped else ''}.")
    return 1 if mismatch else 0


async def _bisect(run: _SessionCopy) -> int:
    from agent_tui.history.bisect import bisect, points_of, run_check

    arguments = run.arguments
    points = points_of(run.state)
    if len(points) < 2:
        raise SessionError(
            f"No step of session {run.info.id} changed a file, so none can have broken a check."
        )
    async with run.scratch(points[-1].checkpoint, check=True) as (scratch, tool_env):

        async def attempt(point: "Point") -> "Trial":
            trial = await run_check(scratch, tool_env, point, arguments.check, arguments.timeout)
            ending = "timed out" if trial.exit_code is None else f"exit {trial.exit_code}"
            _say(f"{point.name}: {'passes' if trial.passed else f'fails ({ending})'}")
            return trial

        finding = await bisect(points, attempt, arguments.every_step)
    point = finding.trial.point
    culprit = point.cause if finding.verdict == "broken" and isinstance(point.cause, ToolFinished) else None
    step = point.step if culprit else 0 if finding.verdict == "never_passed" else None
    if arguments.json:
        fields = {"session": run.info.id, "step": step, "sub_step": point.sub_step if culprit else None}
        fields |= {"verdict": finding.verdict, "summary": _finding_text(finding)}
        print(json.dumps(fields | {"output": finding.trial.output}))
    else:
        print(visible(_finding_text(finding)))
        _print_part("What it changed", culprit.diff if culprit else "")
        _print_part("The check's output", "" if finding.trial.passed else finding.trial.output)
    return 0 if culprit else 1


def _finding_text(finding: "Finding") -> str:
    point = finding.trial.point
    if finding.verdict == "passes":
        return "The check passes after the last step. --every-step also finds a break that was mended since."
    if finding.verdict == "never_passed":
        return "The check already failed before the first step, and passed after none."
    if point.cause is None:
        return f"No step broke the check: it fails since a change made outside the session, {point.name}."
    if isinstance(point.cause, Checked):
        return f"No step broke the check: the session's own --check did, {one_line(point.cause.command)}."
    name = step_name(point.step or 0, point.sub_step)
    return f"Step {name} broke the check: {point.cause.tool} {one_line(point.cause.title)}"


def _print_part(heading: str, text: str) -> None:
    if text.strip():
        print(f"\n{heading}:\n{plain(clip(text, 6000)).rstrip()}")


def _read_place(place: str) -> tuple[str, str, int]:
    """Parses FILE:LINE into the path as checkpoints name it, the file's text, and the line's number."""
    name, _, number = place.rpartition(":")
    if not name or not number.isdecimal() or len(number) > 9:
        raise UsageError(f"Give a file and a line, as in `agent-tui why src/app.py:12`, not {place!r}.")
    workspace = current_workspace()
    path = Path(os.path.realpath(name if os.path.lexists(name) else workspace.root / name))
    try:
        if not path.is_file() or path.stat().st_size > MAX_TEXT_BYTES:
            raise UsageError(f"{name} is not a file of at most {MAX_TEXT_BYTES >> 20} MB.")
        text = path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from error
    count = len(split_lines(text))
    if not 1 <= int(number) <= count:
        raise UsageError(f"{name} has {counted(count, 'line')}, so there is no line {number}.")
    return workspace.display(path), text, int(number)


def _origin_fields(origin: "Origin") -> dict[str, object]:
    result = origin.result
    return {
        "session": origin.session.id,
        "step": origin.step,
        "sub_step": origin.sub_step,
        "at": result.at,
        "tool": result.tool,
        "title": result.title,
        "prompt": origin.prompt,
        "reasoning": origin.reasoning,
        "path": origin.path,
        "line": origin.line,
    }


def _origin_text(origin: "Origin") -> str:
    result = origin.result
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(result.at))
    rows = {
        "Session": f"{origin.session.id}  {when}  {origin.session.title}",
        "Step": f"{step_name(origin.step, origin.sub_step)}  {result.tool} {one_line(result.title)}",
        "Wrote": f"{origin.path}:{origin.line}",
        "Prompt": clip(origin.prompt, 1000),
        "Reasoning": clip(origin.reasoning, 2000) or "(the model gave none)",
    }
    return "\n".join(f"{name:<11}{textwrap.indent(text, ' ' * 11).lstrip()}" for name, text in rows.items())
