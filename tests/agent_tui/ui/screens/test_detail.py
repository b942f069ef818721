import pytest

from agent_tui.ui.screens.detail import describe_event, describe_step
from agent_tui.ui.themes import palette_of
from agent_tui_sessions import events
from agent_tui_sessions.records import FileChange, ToolCall
from agent_tui_sessions.state import Step

NASTY = "[/]\x1b]2;x\x07\u202e"
SPELLED = "[/]\\x1b]2;x\\x07\\u202e"


def drawn(blocks, width):
    return [line for block in blocks for line in block.lines(width, palette_of("dark"))]


@pytest.mark.parametrize(
    "event",
    [
        events.UserMessage(text=NASTY),
        events.ModelResponse(model=NASTY, text=NASTY, reasoning=NASTY),
        events.ModelFailed(model="m", kind="server", message=NASTY, retry_in=2),
        events.SideCall(purpose="summary", model=NASTY),
        events.Compacted(kind="summary", upto_seq=1, summary=NASTY),
        events.Routed(category="edit", model=NASTY),
        events.Restored(kind="undo", before="a", after="b", changes=[FileChange(path=NASTY, kind="added")]),
    ],
    ids=lambda event: event.type,
)
def test_every_kind_of_row_is_described_as_text_at_any_width(event):
    _, blocks = describe_event(event)
    text = "\n".join(line.plain for line in drawn(blocks, 80))
    assert SPELLED in text and "\x1b" not in text
    assert all(line.cell_len <= 18 for line in drawn(blocks, 18))


def test_a_running_step_shows_broken_arguments_as_written_and_its_output_so_far():
    call = ToolCall(id="c", name="shell", arguments='{"command": "ma', step=4)
    step = Step(
        call, events.ModelResponse(model="m"), started=events.ToolStarted(step=4, tool="shell", title="")
    )
    title, blocks = describe_step(step, NASTY)
    lines = [line.plain for line in drawn(blocks, 80)]
    assert title == "Step 4 · shell"
    assert {"Result  running", '{"command": "ma', SPELLED} <= set(lines)
