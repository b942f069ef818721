"""Runs the model's tool calls: check permission, take a checkpoint, run, take another, log the result."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeVar

from agent_tui.util import logs
from agent_tui_sandboxes.checkpoints.protection import Action
from agent_tui_sandboxes.errors import Denied, SandboxError, SandboxUnavailable
from agent_tui_sandboxes.git.state import head_of
from agent_tui_sandboxes.needs import Need
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import Decided, ToolFinished, ToolStarted
from agent_tui_sessions.records import Outcome
from agent_tui_sessions.state import Step
from agent_tui_tools.base import Prepared, Result, ToolError
from agent_tui_tools.builtin.shell import RunShell

from .attachments import with_images
from .changes.crash_recovery import RecordedChanges
from .changes.early_reads import may_run_early
from .changes.recorder import RecordedStep
from .changes.report import change_report
from .extension import Parts, PreparedCall
from .halt import Halt
from .permissions import Permissions
from .review.mode import ReviewMode
from .signals import Output
from .unfinished_calls import with_output

T = TypeVar("T")


@dataclass
class _Run:
    """Holds a call's result as soon as there is one, so that a cancellation cannot lose it."""

    call: PreparedCall
    began: float = field(default_factory=time.monotonic)
    result: ToolFinished | None = None


class ToolPipeline:
    """The one path that every tool call takes."""

    def __init__(self, parts: Parts) -> None:
        self._journal = parts.journal
        self._tool_env = parts.tool_env
        self._extensions = parts.extensions
        self._review = ReviewMode(parts)
        parts.extensions.append(self._review)
        self._permissions = Permissions(parts, self._review)
        self._budgets = parts.budgets
        self._bus = parts.bus
        self._fault: SandboxUnavailable | None = None

    async def run_pending_calls(self) -> None:
        """Runs each call that has no result yet. Consecutive reads run in parallel, the rest in order."""
        open_steps = list(self._journal.state.open_steps.values())
        for in_parallel, steps in groupby(open_steps, self._permissions.runs_in_parallel):
            if in_parallel:
                await self._run_in_parallel(list(steps))
                continue
            for step in steps:
                if request := step.effect_request:  # it ran before a pause or a restart
                    prepared = Prepared(
                        request.title, [Need("shell", request.command)], command=request.command
                    )
                    await self._review_changes(
                        PreparedCall(step, RunShell(command=request.command), prepared)
                    )
                elif call := await self._permitted(step):
                    await self._run_alone(call)
                    self._raise_fault()

    async def _run_alone(self, call: PreparedCall) -> None:
        if not self._needs_checkpoints(call):
            await self._run_together([call])
        elif await self._may_run_early(call):
            await self._run_together([replace(call, is_early=True)])
        else:
            await self._run_with_checkpoints(call)

    async def _may_run_early(self, call: PreparedCall) -> bool:
        if not (isinstance(call.tool, RunShell) and call.tool.is_foreground) or _is_on_layer(call):
            return False
        return await may_run_early(call.tool.command, self._tool_env)

    def _needs_checkpoints(self, call: PreparedCall) -> bool:
        """Whether to take checkpoints around the call.

        Not in a read-only sandbox, where any change is the user's, nor for a resumable tool.
        """
        can_write = bool(self._permissions.capabilities.write) or not self._tool_env.sandbox.isolated
        return can_write and not call.tool.resumable

    def _raise_fault(self) -> None:
        """Ends the turn if the sandbox will not start. The model cannot fix that, and would waste money."""
        fault, self._fault = self._fault, None
        if fault:
            raise fault

    async def _permitted(self, step: Step, under_way: int = 0) -> PreparedCall | None:
        if not step.started:
            self._budgets.check_step(under_way)
        with logs.in_step(step.call.step):
            call = await self._permissions.check(step)
        if isinstance(call, ToolFinished):
            self._finish(call)
            return None
        return call

    async def _run_in_parallel(self, steps: Sequence[Step]) -> None:
        calls: list[PreparedCall] = []
        try:
            for step in steps:
                if call := await self._permitted(step, len(calls)):
                    calls.append(call)
        except Halt:
            await self._run_together(calls)  # those before the limit or the question still run
            raise
        await self._run_together(calls)

    async def _run_together(self, calls: Sequence[PreparedCall]) -> None:
        """Runs calls that need no checkpoints here: reads, and tools that take their own."""
        for call in calls:
            if not call.step.started:
                self._start(call)
        runs = [_Run(call) for call in calls]
        tasks = [asyncio.create_task(self._execute(run)) for run in runs]
        try:
            # One that pauses must not cut the others short.
            for error in filter(None, await asyncio.gather(*tasks, return_exceptions=True)):
                raise error
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for run in runs:
                if run.result or not run.call.tool.resumable:
                    self._finish(self._result_of(run))

    async def _run_with_checkpoints(self, call: PreparedCall) -> None:
        """Runs a call that can write, between two checkpoints."""
        async with self._tool_env.writer:
            await self._run_recorded(call)
        if self._awaits_review(call):
            await self._review_changes(call)

    async def _run_recorded(self, call: PreparedCall) -> None:
        if action := self._permissions.action(call):
            await self._tool_env.protection.prepare(action, self._tool_env.shell.has_jobs)
        # An MCP server or a plugin's own code can write anywhere.
        is_ours = type(call.tool).__module__.partition(".")[0] in ("agent_tui", "agent_tui_tools")
        is_opaque = not is_ours or (action is not None and action.command is None)
        async with self._tool_env.recorder.step(self._journal, call.prepared.needs, is_opaque) as step:
            self._start(call, step.before.id)
            run = _Run(call)
            try:
                await (self._execute_guarded(run, action) if action else self._execute(run))
            finally:
                if run.result and self._awaits_review(call):
                    self._review.effects.request(call, run.result)
                else:
                    await uninterrupted(self._record(call, self._result_of(run), step))

    def _awaits_review(self, call: PreparedCall) -> bool:
        return _is_on_layer(call) and self._review.effects.holds(call.step.call.step)

    async def _review_changes(self, call: PreparedCall) -> None:
        """Asks about what a command did on a layer, applies what is kept, and logs the command's result."""
        effects = self._review.effects

        async def settle(decision: Decided | None) -> None:
            result, recorded = await effects.settle(call.step, decision)
            run = _Run(call, result=result)
            try:
                await self._add_remarks(run)
            finally:
                self._finish_with(call, self._result_of(run), recorded)
            await effects.forget(call.step.call.step, recorded)

        with logs.in_step(call.step.call.step):
            decision = await effects.decide(call.step)
            async with self._tool_env.writer:
                await uninterrupted(settle(decision))

    async def _execute_guarded(self, run: _Run, action: Action) -> None:
        protection = self._tool_env.protection
        async with protection.guarding(action) as remarks:
            await self._execute(run)
        if run.result and (remarks := remarks + protection.explain(action, run.result.text)):
            run.result = run.result.model_copy(update={"text": "\n".join([run.result.text, *remarks])})

    async def _execute(self, run: _Run) -> None:
        async def work() -> None:
            run.result = await self._run(run.call)

        # A file write is over in an instant. Stopping it midway would only hide whether it happened.
        kinds = {need.kind for need in run.call.prepared.needs}
        with logs.in_step(run.call.step.call.step):
            await (uninterrupted(work()) if "write" in kinds and kinds <= {"read", "write"} else work())
            if not self._awaits_review(run.call):
                await self._add_remarks(run)

    async def _add_remarks(self, run: _Run) -> None:
        for extension in self._extensions:
            if run.result and (remark := await extension.after_tool(run.call, run.result)):
                run.result = run.result.model_copy(update={"text": f"{run.result.text}\n{remark}"})

    def _result_of(self, run: _Run) -> ToolFinished:
        if run.result:
            return run.result
        dropped = " It ran on a copy, so it changed no file." * _is_on_layer(run.call)
        text = with_output(
            f"Interrupted before it finished.{dropped}", self._tool_env, run.call.step.call.step
        )
        return _finished(run.call, "cancelled", Result(text), run.began)

    async def _record(self, call: PreparedCall, result: ToolFinished, step: RecordedStep) -> None:
        recorder = self._tool_env.recorder
        try:
            recorded = await recorder.end(step)
            self._tool_env.protection.note_step(step.before.gaps, recorder.gaps_after(step))
        except (SandboxError, OSError) as error:
            self._finish(result.model_copy(update={"uncovered": [f"No checkpoint was taken: {error}"]}))
            raise
        self._finish_with(call, result, recorded)
        recorder.logged(step)

    def _finish_with(self, call: PreparedCall, result: ToolFinished, recorded: RecordedChanges) -> None:
        comparison, ignored = recorded.comparison, recorded.comparison.ignored
        effects: dict[str, Any] = {
            "checkpoint": recorded.checkpoint,
            "authorship": recorded.authorship,
            "changes": recorded.changes,
            "diff": self._tool_env.redactor.redact(comparison.diff),
            "uncovered": comparison.uncovered,
        }
        if ignored:
            effects["details"] = result.details | {"ignored_changes": len(ignored)}
        if isinstance(call.tool, RunShell):
            has_ended = "exit_code" in result.details and not effects["uncovered"]
            if report := change_report(call.tool.command, effects["changes"], has_ended, ignored):
                effects["text"] = f"{result.text}\n{report}"
        self._finish(result.model_copy(update=effects))

    def _start(self, call: PreparedCall, before: str | None = None) -> None:
        action = self._permissions.action(call)
        started = ToolStarted(
            step=call.step.call.step,
            tool=call.tool.tool_name,
            title=call.prepared.title,
            checkpoint=before,
            head=head_of(self._tool_env.workspace.root) if before else "",
            on_host=bool(action and action.command is not None and action.on_host),
        )
        self._journal.append(started)

    async def _run(self, call: PreparedCall) -> ToolFinished:
        number = call.step.call.step
        capabilities = self._permissions.capabilities.for_needs(call.prepared.needs)
        context = self._tool_env.context(
            number,
            capabilities,
            self._journal.state.seen,
            lambda text: self._bus.publish(Output(number, text)),
            self._extensions,
        )
        if call.is_early:
            context = replace(context, shell=context.shell.early())
        if call.step.decision and call.step.decision.answer:
            context = replace(context, answer=call.step.decision.answer.reason)
        began = time.monotonic()
        try:
            if _is_on_layer(call):
                result = await self._review.effects.run(call, context)
            else:
                result = await call.tool.run(context, call.prepared)
        except Denied as error:
            return _finished(call, "denied", Result(str(error)), began)
        except SandboxUnavailable as error:
            self._fault = error
            return _finished(call, "error", Result(str(error)), began)
        except (ToolError, SandboxError) as error:
            result = Result(str(error), ok=False)
        except (StoreError, Halt):
            raise
        except Exception as error:
            result = Result(logs.unexpected(error), ok=False)
        await asyncio.to_thread(self._tool_env.secrets.refresh)  # before the result is redacted
        finished = _finished(call, "ok" if result.ok else "error", result, began)
        return with_images(finished, result.images, self._journal)

    def _finish(self, result: ToolFinished) -> None:
        self._journal.append(result.model_copy(update={"text": self._tool_env.redactor.redact(result.text)}))


def _is_on_layer(call: PreparedCall) -> bool:
    return any(need.on_layer for need in call.prepared.needs)


def _finished(call: PreparedCall, outcome: Outcome, result: Result, began: float) -> ToolFinished:
    return ToolFinished(
        step=call.step.call.step,
        tool=call.tool.tool_name,
        title=call.prepared.title,
        outcome=outcome,
        text=call.preface + result.text,
        details=dict(result.details),
        seen=dict(result.seen),
        seconds=time.monotonic() - began,
    )


async def uninterrupted(work: Awaitable[T]) -> T:
    """Lets the work finish even if we are cancelled meanwhile, and passes the cancellation on after it."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
