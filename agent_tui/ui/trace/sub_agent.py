"""A sub-agent's row in full."""

from agent_tui.ui.commands import Host, show_detail
from agent_tui.ui.screens.detail import describe_event, describe_step
from agent_tui.ui.screens.reader import Reader
from agent_tui_sessions.events import Delegated
from agent_tui_sessions.state import State


async def show_sub_agent_row(host: Host, event: Delegated, step: int | None) -> None:
    """`step` is by the sub-agent's own count. Rewind and fork are offered at the step that delegated."""
    child = State(host.engine.state.steps[event.step].delegated)
    title, blocks = describe_event(event.event) if step is None else describe_step(child.steps[step])
    reader = Reader(f"Sub-agent · {title}", blocks, {"d": "its delegate step"})
    if await host.app.push_screen_wait(reader):
        await show_detail(host, event.seq, event.step)
