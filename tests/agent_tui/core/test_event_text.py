import pytest

from agent_tui.core import signals
from agent_tui.core.event_text import View, line_for
from agent_tui_sessions import events

RETRY = events.ModelFailed(model="a", kind="rate", message="Too\nmany.", retry_in=2.0, retry_model="a")
FAILED_STEP = events.ToolFinished(
    step=2, tool="shell", title="make", outcome="ok", text="", details={"exit_code": 3}, seconds=1.5
)


def shown(item):
    return {view.name: line.text for view in View if (line := line_for(item, view))}


def test_a_notice_is_shown_everywhere_at_its_own_level():
    notice = signals.Notice("Look.", "error")
    assert shown(notice) == {view.name: "Look." for view in View}
    assert line_for(notice, View.CHAT).level == "error"


@pytest.mark.parametrize(
    "item", [events.TurnResumed(), events.TurnEnded(status="done"), signals.Progress("")]
)
def test_an_event_with_nothing_to_say_has_no_line(item):
    assert shown(item) == {}


def test_a_plain_retry_has_one_wording_and_stays_out_of_the_chat():
    assert shown(RETRY) == {
        **dict.fromkeys(["BATCH", "EDITOR", "API"], "Too many. Trying a in 2.0 s."),
        "TRACE": "retry: rate",
        "TRANSCRIPT": "a failed: Too\nmany.",
    }


def test_only_a_batch_run_gets_lines_for_a_sub_agents_steps_and_retries():
    assert shown(events.Delegated(step=7, event=FAILED_STEP)) == {
        "BATCH": "  7 › 2 shell make · exit 3 · 1.5 s"
    }
    assert shown(events.Delegated(step=7, event=RETRY)) == {"BATCH": "Too many. Trying a in 2.0 s."}
    assert shown(events.Delegated(step=7, event=events.TurnEnded(status="failed"))) == {}


def test_a_transcript_gets_whole_text_so_that_it_can_be_redacted():
    long = "x" * 5000
    for event in (
        events.Checked(command=long, exit_code=1),
        events.Note(topic="loop", text=long),
        events.ModelFailed(model="a", kind="rate", message=long),
        events.TurnEnded(status="failed", error=long),
    ):
        assert long in line_for(event, View.TRANSCRIPT).text
