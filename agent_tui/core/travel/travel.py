"""Plans and applies undo, redo, rewind and revert for one session."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

from agent_tui.text import one_line
from agent_tui_sandboxes.checkpoints import Checkpoints, FileDiff
from agent_tui_sandboxes.checkpoints.comparing import change_of, describe, file_diff, text_of
from agent_tui_sandboxes.checkpoints.planning import Reversal, plan_reversal
from agent_tui_sandboxes.checkpoints.restoring import apply_edits
from agent_tui_sandboxes.checkpoints.trees import Difference, Entry
from agent_tui_sandboxes.diffs import apply_hunks, split_hunks, unified
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import Note, Restored, Rewound, UserMessage
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import FileChange

from .branching import close_turn, fork_session, seq_after_step
from .history import Deed, Stacks, Write, writes
from .plans import Kind, Plan, note_for_model


class Travel:
    """Planning changes nothing, and raises SessionError when there is nothing to do.

    Apply a plan only while no turn is running.
    """

    def __init__(self, journal: Journal, checkpoints: Checkpoints) -> None:
        self.journal = journal
        self.checkpoints = checkpoints

    async def plan_undo(self) -> Plan:
        """The newest deed with something to take back, or something to say about what cannot be."""
        for deed in reversed(Stacks(self.journal.state.log).done):
            plan = await self._plan_deed("undo", deed, deed)
            if plan.edits or plan.conflicts or plan.uncovered or plan.conversation is not None:
                return plan
        raise SessionError(
            f"There is nothing to undo: the files hold no change that session {self.journal.id} made. "
            "`agent-tui undo ID` goes back in another."
        )

    async def plan_redo(self) -> Plan:
        undone = Stacks(self.journal.state.log).undone
        if not undone:
            raise SessionError(
                "There is nothing to redo: no undo has come since the last change. `undo` reverses a rewind."
            )
        return await self._plan_deed("redo", *undone[-1])

    async def plan_rewind(self, step: int, files: bool = True, conversation: bool = True) -> Plan:
        """Back to just after the step, or forward again to one that was rewound."""
        place = f"after step {step}" if step else "before the first step"
        return await self._plan_rewind(
            seq_after_step(self.journal.state.log, step), place, files, conversation
        )

    async def plan_rewind_turn(self, seq: int, files: bool = True, conversation: bool = True) -> Plan:
        """Back to just before the user's message with this seq."""
        log = self.journal.state.log
        message = log[seq - 1] if 0 < seq <= len(log) else None
        if not isinstance(message, UserMessage):
            raise SessionError(f"Event {seq} is not a message of yours, so no turn starts there.")
        return await self._plan_rewind(seq - 1, f'before "{one_line(message.text, 60)}"', files, conversation)

    async def plan_revert(self, path: str, hunks: Collection[int] | None = None) -> Plan:
        """Takes back the session's changes to one file, or these hunks of its `session_diff`, from 0."""
        whole = await self._reversal(self._all_writes())
        if path in whole.conflicts:
            reversal = Reversal(conflicts={path: whole.conflicts[path]})
        elif path in whole.edits:
            edit = await self.checkpoints.in_thread(self._narrowed, whole.edits[path], hunks)
            reversal = Reversal({path: edit} | _swapped_with(edit, whole))
        else:
            raise SessionError(f"{path} holds no change from this session.")
        return await self._plan("revert", f"Revert {'' if hunks is None else 'part of '}{path}", 0, reversal)

    async def session_diff(self) -> list[FileDiff]:
        """What the session's work amounts to in the files as they are now, without the user's own edits."""
        reversal = await self._reversal(self._all_writes())
        backward = sorted([*reversal.edits.values(), *reversal.blocked.values()])
        forward = [Difference(path, old, now) for path, now, old in backward]
        objects = self.checkpoints.objects
        return await self.checkpoints.in_thread(
            lambda: [file_diff(objects, item, change) for item in forward if (change := change_of(item))]
        )

    def fork(self, step: int | None = None) -> str:
        return fork_session(self.journal.store, self.journal.info, step)

    async def apply(self, plan: Plan) -> Restored:
        """The event has what was really changed, and every conflict."""
        if any(event.type not in ("configured", "note") for event in self.journal.state.log[plan.seq :]):
            raise SessionError("The session has moved on since the preview. Ask again.")
        # Files that were restored must reach the log even if the caller is cancelled.
        return await asyncio.shield(self._apply(plan))

    async def _apply(self, plan: Plan) -> Restored:
        before, after, failures = await self.checkpoints.in_thread(
            apply_edits, self.checkpoints, plan.edits, plan.moves
        )
        comparison = await self.checkpoints.compare(before, after)
        restored = Restored(
            kind=plan.kind,
            before=before,
            after=after,
            target=plan.target,
            changes=[FileChange(**asdict(change)) for change in comparison.changes + comparison.ignored],
            conflicts=plan.conflicts + _listed(failures),
        )
        # As one: a call left open by a crash in between would run again on resume.
        with self.journal.store.transaction():
            if plan.conversation is not None:
                self._move_conversation(plan.conversation, plan.kind)
            restored = self.journal.append(restored)
            self.journal.append(Note(topic="restore", text=note_for_model(plan, restored)))
        return restored

    def _move_conversation(self, seq: int, kind: Kind) -> None:
        """Undo and redo return to where the session once rested, so a call that waited there waits again."""
        journal = self.journal
        journal.append(Rewound(to_seq=seq))
        if kind == "rewind":
            close_turn(journal)
        journal.info = replace(journal.info, status=journal.state.status or "interrupted")

    def _all_writes(self) -> list[Write]:
        return list(writes(self.journal.state.log))

    async def _plan_deed(self, kind: Kind, deed: Deed, taken_back: Deed) -> Plan:
        reversal = await self._reversal(taken_back.writes)
        # What the user has said since is not ours to drop.
        said_more = any(isinstance(event, UserMessage) for event in self.journal.state.log[taken_back.seq :])
        conversation = None if said_more else taken_back.conversation
        return await self._plan(kind, f"{kind.capitalize()} {deed.title}", deed.seq, reversal, conversation)

    async def _plan_rewind(self, seq: int, place: str, files: bool, conversation: bool) -> Plan:
        if not (files or conversation):
            raise SessionError("Choose the files, the conversation or both to rewind.")
        later = [write for write in self._all_writes() if write.seq > seq]
        reversal = await self._reversal(later)
        if not conversation and not (reversal.edits or reversal.conflicts or reversal.uncovered):
            raise SessionError(f"The files hold no change that this session made since {place}.")
        what = " and ".join(["the files"] * files + ["the conversation"] * conversation)
        summary = f"Rewind {what} to {place}"
        if files:
            return await self._plan("rewind", summary, seq, reversal, seq if conversation else None)
        kept = sorted(edit.path for edit in reversal.edits.values() if change_of(edit))
        return Plan("rewind", summary, self.journal.state.seq, seq, conversation=seq, kept=kept)

    async def _reversal(self, taken_back: Sequence[Write]) -> Reversal:
        episodes = [write.episode for write in taken_back]
        reversal = await self.checkpoints.in_thread(plan_reversal, self.checkpoints, episodes)
        reversal.uncovered[:0] = [
            f"step {write.step} was cut short, so whatever changed while it ran counts as its work"
            for write in taken_back
            if write.cut_short and reversal.edits
        ]
        return reversal

    async def _plan(
        self, kind: Kind, summary: str, target: int, reversal: Reversal, conversation: int | None = None
    ) -> Plan:
        seq = self.journal.state.seq
        edits = sorted(reversal.edits.values())
        preview = await self.checkpoints.in_thread(describe, self.checkpoints.objects, edits)
        return Plan(
            kind=kind,
            summary=summary,
            seq=seq,
            target=target,
            changes=preview.changes + preview.ignored,
            diff=preview.diff,
            conflicts=_listed(reversal.conflicts),
            uncovered=reversal.uncovered,
            conversation=conversation,
            edits=reversal.edits,
            moves=reversal.moves,
        )

    def _narrowed(self, edit: Difference, hunks: Collection[int] | None) -> Difference:
        if hunks is None:
            return edit
        objects = self.checkpoints.objects
        original, current = text_of(objects, edit.new), text_of(objects, edit.old)
        every = set(range(len(split_hunks(unified(edit.path, original, current)))))
        if not hunks or not every.issuperset(hunks):
            raise SessionError(f"The diff of {edit.path} has no such hunk.")
        if every == set(hunks) or original is None or current is None or edit.old is None:
            return edit
        content = apply_hunks(original, current, every - set(hunks)).encode(errors="surrogateescape")
        with objects.explained():
            return edit._replace(new=Entry(edit.old.kind, objects.write("blob", content), edit.old.mode))


def _swapped_with(edit: Difference, whole: Reversal) -> dict[str, Difference]:
    """For a file to come back, the folder in its place must go, and its own folders must come back."""
    return {
        path: other
        for path, other in whole.edits.items()
        if edit.new and (path.startswith(f"{edit.path}/") or (other.new and edit.path.startswith(f"{path}/")))
    }


def _listed(conflicts: dict[str, str]) -> list[str]:
    return [f"{path}: {why}" for path, why in sorted(conflicts.items())]
