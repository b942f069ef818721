"""Reruns a session's steps in a scratch copy, and compares what they do with what they did."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui_sandboxes.checkpoints.compare import change_of, describe
from agent_tui_sandboxes.checkpoints.scratch_copy import ScratchCopy
from agent_tui_sandboxes.checkpoints.trees import MAX_SHARED_BYTES, Difference, Entry, has_content
from agent_tui_sandboxes.errors import SandboxError, SandboxUnavailable
from agent_tui_sessions.events import Configured, ToolFinished, ToolStarted
from agent_tui_sessions.records import Answer
from agent_tui_sessions.state import State, Step
from agent_tui_tools.base import Result, ToolError
from agent_tui_tools.catalog import built_in_traits


@dataclass(frozen=True)
class Replayed:
    """How one rerun step compares with its record."""

    step: int
    title: str
    verdict: Literal["same", "differs", "skipped"]
    reasons: list[str] = field(default_factory=list)
    diff: str = ""  # from the recorded files to the replayed ones
    output: str = ""
    sub_step: int | None = None


class Replay:
    """Reruns steps, each from the files that it had in the session, so the user's edits in between count."""

    def __init__(self, scratch: ScratchCopy, tool_env: ToolEnvironment) -> None:
        self._scratch = scratch
        self._tool_env = tool_env
        self._seen: dict[str, str] = {}
        self._holds: str | None = None  # the recorded checkpoint that the copy is known to match

    async def run(self, state: State) -> AsyncIterator[Replayed]:
        """Yields each step that can write, and ends with the first that differs."""
        prerequisites: list[Step] = []
        for step in state.steps.values():
            if step.delegated:
                for replayed in await self._of_sub_agent(step):
                    yield replayed
                    if replayed.verdict == "differs":
                        return
            elif step.started is None or step.started.checkpoint is None:
                if step.started and built_in_traits(step.call.name).replay == "prerequisite":
                    prerequisites.append(step)
                self._follow_folder(step)
            elif why := _why_skipped(step):
                yield Replayed(step.call.step, step.started.title, "skipped", [why])
            elif step.finished:
                replayed = await self._rerun(step, step.started.checkpoint, step.finished, prerequisites)
                yield replayed
                if replayed.verdict == "differs":
                    return
                prerequisites = []

    def _follow_folder(self, step: Step) -> None:
        """A command that ran in a read-only sandbox is not rerun, but its `cd` holds for later ones."""
        if step.finished and (folder := step.finished.details.get("cwd")):
            root = self._tool_env.workspace.root
            self._tool_env.shell.move_to(root / self._scratch.relocation.text(folder))

    async def _of_sub_agent(self, step: Step) -> list[Replayed]:
        """Reruns a sub-agent's steps with its own shell and record of read files, as in the session."""
        number = step.call.step
        shell = self._tool_env.shell.independent(f"sub-{number}", self._tool_env.workspace.root)
        child = Replay(self._scratch, replace(self._tool_env, shell=shell))
        self._holds = None
        try:
            steps = child.run(State(step.delegated))
            return [replace(inner, step=number, sub_step=inner.step) async for inner in steps]
        finally:
            await shell.close()

    async def _rerun(
        self, step: Step, before: str, recorded: ToolFinished, reads: Sequence[Step]
    ) -> Replayed:
        if before != self._holds:
            await asyncio.to_thread(self._scratch.check_out, before)
            await self._tool_env.sandbox.refresh()
        for read in reads:
            await self._call(read)
        checkpoints = self._tool_env.checkpoints
        paths = [self._scratch.relocation.text(change.path) for change in recorded.changes]
        start = await checkpoints.snapshot(paths)
        result = await self._call(step)
        end = await checkpoints.snapshot(paths)
        self._holds = after = recorded.checkpoint or before
        differences = await checkpoints.in_thread(self._differences, (before, after), (start.id, end.id))
        if recorded.authorship:  # what others wrote during the step is not expected again
            differences = [it for it in differences if it.path not in recorded.authorship.left]
        reasons = _status_reasons(recorded, result) + [_file_reason(difference) for difference in differences]
        if not reasons:
            return Replayed(recorded.step, recorded.title, "same")
        diff = self._tool_env.redactor.redact(describe(checkpoints.objects, differences).diff)
        return Replayed(recorded.step, recorded.title, "differs", reasons, diff, result.text)

    async def _call(self, step: Step) -> Result:
        tool_env = self._tool_env
        answer = _answer(step)
        arguments = _arguments(step)
        for name, value in arguments.items():
            if isinstance(value, str):
                relocation = self._scratch.relocation
                arguments[name] = relocation.command(value) if name == "command" else relocation.text(value)
        try:
            tool = tool_env.registry.parse(step.call.name, json.dumps(arguments))
            prepared = await tool.prepare(tool_env.context(step.call.step, tool_env.capabilities, self._seen))
            if answer.hunks is not None and answer.arguments is None:
                prepared = tool.keep_hunks(prepared, answer.hunks)
            if any(need.kind == "host" for need in prepared.needs):
                raise ToolError("A command is never rerun on the host.")
            capabilities = tool_env.capabilities.for_needs(prepared.needs)
            result = await tool.run(tool_env.context(step.call.step, capabilities, self._seen), prepared)
        except SandboxUnavailable:
            raise
        except (ToolError, SandboxError) as error:
            return Result(str(error), ok=False)
        self._seen.update(result.seen)
        return result

    def _differences(self, recorded: tuple[str, str], replayed: tuple[str, str]) -> list[Difference]:
        """The files that the recorded run and the replay left differently, with both entries."""
        trees, relocation = self._tool_env.checkpoints.trees, self._scratch.relocation
        paths = {item.path for item in trees.differences(*recorded) if change_of(item)}
        paths |= {
            self._scratch.real_path(item.path) for item in trees.differences(*replayed) if change_of(item)
        }
        pairs = (
            Difference(path, trees.find(recorded[1], path), trees.find(replayed[1], relocation.text(path)))
            for path in sorted(paths)
        )
        return [pair for pair in pairs if change_of(pair) and not self._is_alike(pair.old, pair.new)]

    def _is_alike(self, recorded: Entry | None, replayed: Entry | None) -> bool:
        """Whether two versions of a file match.

        Only the owner's mode bits count: the rest follow the umask.
        """
        if not (recorded and replayed and recorded.kind == replayed.kind):
            return False
        if (recorded.mode ^ replayed.mode) & 0o700:
            return False
        objects = self._scratch.trees.objects
        is_large = any(objects.is_larger(entry.id, MAX_SHARED_BYTES) for entry in (recorded, replayed))
        if recorded.id == replayed.id or is_large or not objects.has(recorded.id):
            return recorded.id == replayed.id
        return self._scratch.relocation.content(objects.read(recorded.id)) == objects.read(replayed.id)


def first_folder(state: State) -> Path:
    """Where the session's first command started, relative to the workspace."""
    folder = Path()
    for event in state.events:
        if isinstance(event, ToolStarted) and event.tool == "shell":
            break
        if isinstance(event, Configured):
            folder = Path(event.start)
    return Path() if folder.is_absolute() or ".." in folder.parts else folder


def _answer(step: Step) -> Answer:
    return (step.decision and step.decision.answer) or Answer(approved=True)


def _arguments(step: Step) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(_answer(step).arguments or step.call.arguments))
    return {}


def _why_skipped(step: Step) -> str | None:
    if built_in_traits(step.call.name).replay != "compare":
        return f"{step.call.name} is never rerun"
    if _arguments(step).get("on_host"):
        return "a command that ran on the host is never rerun"
    if step.finished and step.finished.details.get("review", "kept") != "kept":
        return "not all of its changes were kept"
    if step.finished is None or step.finished.outcome not in ("ok", "error") or not step.finished.checkpoint:
        return "it did not run to its end"
    return None


def _status_reasons(recorded: ToolFinished, result: Result) -> list[str]:
    was = _status(recorded.outcome == "ok", recorded.details.get("exit_code"))
    now = _status(result.ok, result.details.get("exit_code"))
    return [] if was == now else [f"it {was} in the session, but now it {now}"]


def _status(ok: bool, exit_code: object) -> str:
    if exit_code is not None:
        return f"exited with {exit_code}"
    return "succeeded" if ok else "failed"


def _file_reason(difference: Difference) -> str:
    if not has_content(difference.old):
        return f"{difference.path} is there, but was not in the session"
    return f"{difference.path} {'differs' if has_content(difference.new) else 'is missing'}"
