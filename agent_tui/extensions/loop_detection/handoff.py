"""The note that a stuck run leaves for whoever takes over, built without a model."""

from collections.abc import Sequence

from agent_tui.util.text import one_line
from agent_tui_sessions.events import ToolFinished, unwrapped
from agent_tui_sessions.state import State

from .cycles import Cycle
from .failures import classify

_MOST_NAMED = 12


def describe(cycle: Cycle) -> str:
    results = (step.finished for step in cycle.steps if step.finished)
    calls = ", then ".join(f"`{one_line(f'{result.tool} {result.title}', 100)}`" for result in results)
    return f"the last {cycle.length} steps repeated {calls}"


def hand_off(cycle: Cycle, state: State) -> str:
    lines = [f"Stopped, as the agent is stuck: {describe(cycle)}, even after a warning."]
    if state.turn:
        lines.append(f"Task: {one_line(state.turn.text)}")
    lines += [_result_line(step.finished) for step in cycle.steps if step.finished]
    events = (unwrapped(event) for event in state.events if state.turn and event.seq > state.turn.seq)
    changed = {change.path for it in events if isinstance(it, ToolFinished) for change in it.changes}
    lines.append(f"Changed so far: {name_some(sorted(changed)) or 'nothing'}")
    if remaining := [item.text for item in state.plan if item.status != "done"]:
        lines.append(f"Still to do: {name_some(remaining)}")
    lines.append("Nothing was taken back. Say what to try instead.")
    return "\n".join(lines)


def name_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(one_line(name, 100) for name in names[:_MOST_NAMED]) + more


def _result_line(result: ToolFinished) -> str:
    said = [line for line in result.text.splitlines() if not line.startswith("[Hint: ")]
    return f"Step {result.step} ({classify(result) or result.outcome}): {one_line(' '.join(said[-3:]), 300)}"
