"""An approval as a permission request: what it shows, and what each of its options means."""

from dataclasses import dataclass
from pathlib import Path

from acp import schema

from agent_tui.config.settings import describe_mode
from agent_tui.util.text import one_line, visible
from agent_tui_sessions.events import ApprovalRequested
from agent_tui_sessions.records import Answer, Mode
from agent_tui_sessions.state import State

from .tool_calls import (
    call_id,
    diff_notes,
    edits,
    is_standalone,
    kind_of,
    markdown,
    request_id,
    title_of,
    verbatim,
)

_WORKING_MODES: tuple[Mode, ...] = ("ask", "edit", "auto")
_YES = Answer(approved=True)
_NO = Answer(approved=False)


@dataclass(frozen=True)
class Option:
    id: str
    name: str
    kind: schema.PermissionOptionKind
    answer: Answer | None  # None: the user's next message is the answer
    mode: Mode | None = None

    def offer(self) -> schema.PermissionOption:
        return schema.PermissionOption(option_id=self.id, name=self.name, kind=self.kind)


def tool_call_for(request: ApprovalRequested, state: State, root: Path) -> schema.ToolCallUpdate:
    identifier, parent = _call_of(request, state)
    diffs, locations = edits(request.diff, request.hashes, root)
    details = request.command or (
        "" if request.text or request.diff or is_standalone(request) else request.arguments
    )
    title = title_of(request.tool, request.title, parent)
    return schema.ToolCallUpdate(
        tool_call_id=identifier,
        title=f"Outside the sandbox: {title}" if request.on_host else title,
        kind=kind_of(request.tool),
        content=[
            *diffs,
            *diff_notes(request.diff),
            *verbatim(visible(details)),
            *markdown(visible(request.text or request.why)),
        ],
        locations=locations or None,
    )


def options_for(request: ApprovalRequested, sandbox: str) -> list[Option]:
    if request.tool == "propose_plan":
        return _for_a_plan(sandbox)
    if request.tool == "ask_user":
        return _for_a_question(request.choices)
    options = [Option("once", "Allow once", "allow_once", _YES)]
    if rules := one_line(", ".join(request.always_rules), 2000):
        for scope in ("session", "project"):
            answer = Answer(approved=True, always=scope)
            options.append(Option(scope, f"Always allow {rules} in this {scope}", "allow_always", answer))
    options.append(Option("reject", "Reject", "reject_once", _NO))
    if not is_standalone(request):
        options.append(Option("reply", "Reject, and say why", "reject_once", None))
    return options


def _for_a_plan(sandbox: str) -> list[Option]:
    approvals = [
        Option(mode, f"Approve; the agent {describe_mode(mode, sandbox)}", "allow_once", _YES, mode)
        for mode in _WORKING_MODES
    ]
    send_back = Option("reply", "Say what should change", "reject_once", None)
    return [*approvals, Option("reject", "Reject", "reject_once", _NO), send_back]


def _for_a_question(choices: list[str]) -> list[Option]:
    offered = [
        Option(f"choice-{number}", visible(choice), "allow_once", Answer(approved=True, reason=choice))
        for number, choice in enumerate(choices, 1)
    ]
    own_words = Option("reply", "Answer in my own words", "allow_once", None)
    return [*offered, own_words, Option("skip", "Skip", "reject_once", _YES)]


def _call_of(request: ApprovalRequested, state: State) -> tuple[str, int | None]:
    """The id of the tool call that the request is about, and the step of its sub-agent if it has one."""
    if is_standalone(request):
        return request_id(request.seq), None
    if request.kind == "delegated":
        for event in state.steps[request.step].delegated:
            if isinstance(event, ApprovalRequested) and event.seq == request.child_seq:
                return call_id(event.step, request.step), request.step
    return call_id(request.step), None
