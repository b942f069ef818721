"""`/diff`, `/review`, `/undo`, `/redo`, `/rewind`, `/fork` and `/replay`. Each restore is previewed first."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from agent_tui.errors import UsageError
from agent_tui.history.restore_plan import Plan
from agent_tui.ui.blocks import Block
from agent_tui.ui.screens.content import Prose
from agent_tui.ui.screens.detail import describe_row
from agent_tui.ui.screens.question import Question
from agent_tui.ui.screens.replay import Replay
from agent_tui.util.text import clip
from agent_tui.util.units import counted
from agent_tui.wiring.engine import history_of
from agent_tui_sandboxes.checkpoints.compare import FileDiff
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import Delegated, ModelResponse, UserMessage

from ..screens.changes import Review, preview
from ..screens.dialog import Reader
from ..screens.picker import Item
from ..screens.rewind import Moment, MomentPicker, moment_of
from .host import Host, require_idle

_SCOPES = (
    ("Files and conversation", True, True),
    ("Conversation only", False, True),
    ("Files only", True, False),
)
_FORK = "A new session goes on from that point. This session and the files stay as they are."
MAX_REVIEW_DIFF = 40_000  # characters; the agent can read the rest
_REVIEW = (
    "Review {subject} as a careful colleague would. Look for bugs, missed cases, security problems and "
    "missing tests, reading the code around them as needed. List what you find, worst first, each with its "
    "file and line, or say that you found nothing. Change nothing."
)


@dataclass(frozen=True)
class _Way:
    """One answer to "rewind how?". Without a plan, it is to fork."""

    explanation: list[Block]
    plan: Plan | None = None


async def undo(host: Host, _: str) -> None:
    require_idle(host)
    await confirm(host, await history_of(host.engine).plan_undo())


async def redo(host: Host, path: str) -> None:
    require_idle(host)
    travel = history_of(host.engine)
    await confirm(host, await (travel.plan_recovery([path]) if path else travel.plan_redo()))


async def confirm(host: Host, plan: Plan) -> None:
    verb = plan.kind.capitalize()
    extent = f" in {counted(len(plan.changes), 'file')}" if plan.changes else ""
    answers = [Item("apply", f"{verb}{extent}{' anyway' * bool(plan.objection)}")]
    if plan.conflicts and plan.kind in ("undo", "redo"):
        answers = [Item("apply", f"{answers[0].label}, and try the conflicts again later")] * bool(
            plan.edits or plan.jobs
        )
        answers.append(Item("skip", f"{verb}{extent}, and keep the files in conflict as they are"))
    answers.append(Item("", "Leave things as they are"))
    question = Question(verb, preview(plan), answers, index=len(answers) - 1 if plan.objection else 0)
    if answer := await host.app.push_screen_wait(question):
        await _apply(host, plan, skip_conflicts=answer == "skip")


async def rewind(host: Host, step: str) -> None:
    require_idle(host)
    if step:
        await _rewind_to(host, _step_number(step))
        return
    if host.engine.state.turn is None:
        raise UsageError("There is nothing to rewind yet.")
    moment = None
    while (moment := await host.app.push_screen_wait(MomentPicker(host.engine.state, moment))) is not None:
        if await _rewind_to(host, moment):
            return


async def fork(host: Host, step: str) -> None:
    await _fork_at(host, _step_number(step) if step else None)


async def replay(host: Host, _: str, seq: int | None = None) -> None:
    engine = host.engine
    if not any(isinstance(event, ModelResponse) for event in engine.state.events):
        raise UsageError("The model has not been called yet.")
    if response := await host.app.push_screen_wait(Replay(engine.state, engine.store.blob, seq)):
        await _fork_at(host, moment_of(engine.state, response.seq, None))


async def detail(host: Host, seq: int, step: int | None) -> None:
    state = host.engine.state
    event = state.log[seq - 1]
    title, blocks = describe_row(state, seq, step, host.engine.partial_output)
    if isinstance(event, Delegated):
        step = event.step  # a rewind keeps all of a sub-agent's work, or none
    moment = moment_of(state, seq, step)
    offers = {"s": "what was sent"} if step is None and isinstance(event, ModelResponse) else {}
    if moment is not None:
        offers |= {"r": "rewind", "f": "fork"}
    choice = await host.app.push_screen_wait(Reader(title, blocks, offers))
    if choice == "what was sent":
        await replay(host, "", seq)
    elif choice and moment is not None:
        require_idle(host)
        await _rewind_to(host, moment, forking=choice == "fork")


async def _rewind_to(host: Host, moment: Moment, forking: bool = False) -> bool:
    """Asks how, and does it. False if the user backed out."""
    ways = [Item(way, label) for label, *scope in _SCOPES if (way := await _way(host, moment, *scope))]
    ways.append(Item(_Way([Prose(_FORK)]), "Fork instead"))
    safe = next(place for place, it in enumerate(ways) if not (it.value.plan and it.value.plan.objection))
    question = Question("Rewind", lambda way: way.explanation, ways, index=len(ways) - 1 if forking else safe)
    chosen = await host.app.push_screen_wait(question)
    if chosen is None:
        return False
    if chosen.plan is None:
        await _fork_at(host, moment)
        return True
    await _apply(host, chosen.plan)
    if isinstance(moment, UserMessage) and chosen.plan.conversation is not None:
        host.set_draft(moment.text)
    return True


async def _way(host: Host, moment: Moment, files: bool, conversation: bool) -> _Way | None:
    travel = history_of(host.engine)
    planning: Awaitable[Plan] = (
        travel.plan_rewind(moment, files, conversation)
        if isinstance(moment, int)
        else travel.plan_rewind_turn(moment.seq, files, conversation)
    )
    try:
        plan = await planning
    except SessionError:
        if conversation:
            raise
        return None  # no file has changed since
    if files and conversation and not (plan.changes or plan.conflicts or plan.uncovered or plan.jobs):
        return None  # the same as the conversation alone
    return _Way(preview(plan), plan)


async def _apply(host: Host, plan: Plan, skip_conflicts: bool = False) -> None:
    require_idle(host)
    # The preview has shown any objection.
    await history_of(host.engine).apply(plan, force=True, skip_conflicts=skip_conflicts)


async def _fork_at(host: Host, moment: Moment | None) -> None:
    require_idle(host)
    original = host.engine.id
    await host.switch_session(history_of(host.engine).fork(moment if isinstance(moment, int) else None))
    if isinstance(moment, UserMessage):
        await _apply(host, await history_of(host.engine).plan_rewind_turn(moment.seq, files=False))
        host.set_draft(moment.text)
    host.show(f"This is a fork; the files were left alone. /resume {original} goes back.")


def _step_number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise UsageError("Give a step's number, as the trace shows it, or nothing.")
    return int(text)


async def diff(host: Host, _: str) -> None:
    travel = history_of(host.engine)
    files = await travel.session_diff()
    if not files:
        raise UsageError("The files hold no change from this session.")

    async def revert(path: str, hunks: list[int] | None) -> Sequence[FileDiff]:
        nonlocal files
        try:
            require_idle(host)
            shown, files = files, await travel.session_diff()
            if files != shown:  # the hunks' numbers may no longer mean the same
                raise UsageError("The files have changed meanwhile. Look again.")
            await confirm(host, await travel.plan_revert(path, hunks))
            files = await travel.session_diff()
        except (UsageError, SessionError, SandboxError) as error:
            host.app.notify(str(error), severity="warning", markup=False)
        return files

    await host.app.push_screen_wait(Review(files, revert))


async def review(host: Host, focus: str) -> None:
    """With no changes of the session's own, the uncommitted ones are what the user can mean."""
    require_idle(host)
    files = await history_of(host.engine).session_diff()
    if not files and not host.engine.workspace.is_repository:
        raise UsageError("There is nothing to review: the files hold no change from this session.")
    parts = [_REVIEW.format(subject="this session's changes" if files else "the uncommitted changes")]
    if focus:
        parts.append(f"Pay most attention to this: {focus}")
    if files:
        parts.append(clip("".join(file.diff for file in files), MAX_REVIEW_DIFF))
    host.send("\n\n".join(parts))
