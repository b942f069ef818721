"""`agent-tui why`: finds the step that wrote a line, following it through later edits and renames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_tui.core.changes.file_log import numbers_of
from agent_tui_sandboxes.checkpoints.compare import text_of
from agent_tui_sandboxes.checkpoints.objects import ObjectStore
from agent_tui_sandboxes.checkpoints.trees import Trees, has_content
from agent_tui_sandboxes.files.diffs import line_changes, split_lines
from agent_tui_sessions.events import (
    Delegated,
    Event,
    ModelResponse,
    ToolFinished,
    ToolStarted,
    UserMessage,
    unwrapped,
)
from agent_tui_sessions.state import branch
from agent_tui_sessions.store import SessionInfo, Store

from .checkpoint_storage import local_checkpoints


@dataclass(frozen=True)
class Origin:
    """The step that wrote a line, with the prompt and reasoning behind it."""

    session: SessionInfo
    step: int
    sub_step: int | None
    result: ToolFinished
    prompt: str
    reasoning: str  # what the model thought and said as it made the call
    path: str  # the file's name and the line's number at the time
    line: int


@dataclass(frozen=True)
class _Edit:
    session: SessionInfo
    log: Sequence[Event]
    before: str
    after: str
    result: ToolFinished
    logged: Event  # the result as the log has it, which for a sub-agent is wrapped


def origin_of(store: Store, project: str, path: str, text: str, line: int) -> Origin | None:
    """Finds the step that wrote a line of a file.

    `text` is the file as it is now, and `line` counts from 1. None if no step wrote that line.
    """
    trees = Trees(ObjectStore(store.checkpoint_folder(project)))
    lines, at = split_lines(text), line - 1
    edits = [edit for info in store.sessions(project) for edit in _edits(store, info)]
    # A fork repeats its parent's steps, and the parent comes first.
    for edit in sorted(edits, key=lambda edit: (-edit.result.at, edit.session.created)):
        if all(change.path != path for change in edit.result.changes):
            continue
        after = _lines(trees, edit.after, path)
        position = _same_line(lines, at, after)
        if position is None:
            continue  # the line is not in this step's result: the step was undone, or the line came later
        source = _renamed_from(trees, edit, path, after) or path
        before = _lines(trees, edit.before, source)
        earlier = _same_line(after, position, before)
        if earlier is None:
            numbers = numbers_of(edit.logged, edit.result.step)
            return Origin(
                edit.session, *numbers, edit.result, *_prompt_and_reasoning(edit), path, position + 1
            )
        path, lines, at = source, before, earlier
    return None


def _edits(store: Store, info: SessionInfo) -> Iterator[_Edit]:
    log = store.events(info.id)
    local_checkpoints(store, info.project, log)
    started: dict[tuple[int, int | None], str] = {}
    for outer in log:
        match event := unwrapped(outer):
            case ToolStarted(checkpoint=str(before)):
                started[numbers_of(outer, event.step)] = before
            case ToolFinished(checkpoint=str(after)) if event.changes:
                whole = (started.get(numbers_of(outer, event.step), after), after)
                for part in reversed(event.authorship.parts) if event.authorship else [whole]:
                    yield _Edit(info, log, *part, event, outer)


def _lines(trees: Trees, checkpoint: str, path: str) -> list[str]:
    return split_lines(text_of(trees.objects, trees.find(checkpoint, path)) or "")


def _same_line(lines: Sequence[str], at: int, other: Sequence[str]) -> int | None:
    """Where the line is in another version. A change of line endings alone does not make it a new line."""
    shift = 0
    for change in line_changes(*([line.rstrip("\r\n") for line in version] for version in (lines, other))):
        if change.old_start <= at < change.old_end:
            return None
        if change.old_end <= at:
            shift = change.new_end - change.old_end
    return at + shift


def _renamed_from(trees: Trees, edit: _Edit, path: str, lines: Sequence[str]) -> str | None:
    """The file that the step deleted as it created this one, if most lines are the same."""
    if has_content(trees.find(edit.before, path)):
        return None
    deleted = (change.path for change in edit.result.changes if change.kind == "deleted")
    present = set(lines)
    shared = {source: len(present.intersection(_lines(trees, edit.before, source))) for source in deleted}
    best = max(shared, key=shared.__getitem__, default=None)
    return best if best and shared[best] * 2 > len(present) else None


def _prompt_and_reasoning(edit: _Edit) -> tuple[str, str]:
    """The user's messages in that turn, and what the model said last before the call."""
    prompts: list[str] = []
    reasoning = ""
    for event in branch(edit.log, edit.logged.seq):
        if isinstance(event, UserMessage) and not event.steering:
            prompts, reasoning = [event.text], ""
        elif isinstance(event, UserMessage):
            prompts.append(event.text)
        elif isinstance(reply := unwrapped(event), ModelResponse) and _leads_to(event, edit.logged):
            reasoning = "\n".join(filter(None, (reply.reasoning.strip(), reply.text.strip()))) or reasoning
    return "\n".join(prompts), reasoning


def _leads_to(reply: Event, result: Event) -> bool:
    """Whether a reply can explain this result. A sub-agent's replies explain only its own steps."""
    return not isinstance(reply, Delegated) or (isinstance(result, Delegated) and reply.step == result.step)
