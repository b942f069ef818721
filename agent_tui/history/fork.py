"""Copies a session up to a step, and closes the turn that the cut falls in."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import Event, ModelResponse, ToolFinished, TurnEnded
from agent_tui_sessions.journal import Journal, fork
from agent_tui_sessions.store import SessionInfo, Store

_NOT_RUN = "This call was not run: the user went back to an earlier point of the session."
_UNKNOWN = "This call was cut short, and its outcome is unknown."


def seq_after_step(log: Sequence[Event], step: int) -> int:
    """The last event that belongs to the session as it was after the step. Step 0 is before the first."""
    replies = [event for event in log if isinstance(event, ModelResponse) and event.calls]
    if step == 0:
        return replies[0].seq - 1 if replies else len(log)
    reply = next((reply for reply in replies if any(call.step == step for call in reply.calls)), None)
    if reply is None:
        known = f"Its steps are 0 to {replies[-1].calls[-1].step}" if replies else "It has no steps yet"
        raise SessionError(f"The session has no step {step}. {known}; `agent-tui sessions show` lists them.")
    # Reads run side by side, so an earlier step of the same reply may have finished later.
    waiting = {call.step for call in reply.calls if call.step <= step}
    for event in log[reply.seq :]:
        if isinstance(event, ToolFinished):
            waiting.discard(event.step)
        if not waiting:
            return event.seq
    raise SessionError(f"Step {step} has not finished. Give an earlier step, or resume the session.")


def close_turn(journal: Journal) -> None:
    """Gives each open call a result, and ends the turn that a fork or rewind cut through."""
    for number, step in list(journal.state.open_steps.items()):
        journal.append(
            ToolFinished(
                step=number,
                tool=step.call.name,
                title=step.started.title if step.started else "",
                outcome="unknown" if step.started else "cancelled",
                text=_UNKNOWN if step.started else _NOT_RUN,
            )
        )
    if journal.state.turn and journal.state.status is None:
        journal.append(TurnEnded(status="interrupted", reason="interrupted"))


def fork_session(store: Store, info: SessionInfo, step: int | None = None) -> str:
    """Copies the session up to the step, and returns the copy's id.

    The files stay as they are. The session may be running: this only reads it.
    """
    log = store.events(info.id)
    if not log:
        raise SessionError("The session is still empty, so there is nothing to fork.")
    with store.transaction():
        journal = fork(store, info, len(log) if step is None else seq_after_step(log, step))
        try:
            if step is not None:
                close_turn(journal)
        finally:
            journal.close()
    # The model can ask for more of what earlier commands printed.
    with suppress(OSError):
        shutil.copytree(store.output_folder(info.id), store.output_folder(journal.id))
    return journal.id
