import pytest

from agent_tui_sessions import tool_stats
from agent_tui_sessions.events import ApprovalRequested, ModelResponse, ToolFinished
from agent_tui_sessions.records import ToolCall
from agent_tui_sessions.state import Step
from agent_tui_sessions.store import SessionInfo

DAY = 24 * 3600


def step(outcome, finish="tool_calls", request=None, **result):
    finished = ToolFinished(step=1, tool="probe", title="", text="", outcome=outcome, **result)
    made = ToolCall(id="1", name="probe", arguments="{}")
    return Step(made, ModelResponse(model="m", finish=finish), request, finished=finished)


@pytest.fixture
def recent_after(store, tmp_path):
    """Takes the calls, oldest first: `x` for a failure and `.` for a success."""

    def recent(calls, days_later=0, seconds=0.0):
        project = store.project_at(tmp_path / f"{calls} {days_later} {seconds}")
        info = SessionInfo(project, project)
        with store.transaction():
            store.save(info)
            for at, mark in enumerate(calls):
                tool_stats.count(store, info, step("error" if mark == "x" else "ok", at=at, seconds=seconds))
        return tool_stats.recent_results(store, project, "m", "probe", len(calls) + days_later * DAY)

    return recent


def test_only_what_a_tool_can_answer_for_counts_against_it():
    asked = ApprovalRequested(step=1, tool="probe", title="", why="")
    for outcome in ("denied", "rejected", "cancelled", "unknown"):
        assert tool_stats.has_failed(step(outcome)) is None
    assert tool_stats.has_failed(step("invalid", finish="length", ran=False)) is None
    assert tool_stats.has_failed(step("error", request=asked, ran=False)) is None
    assert tool_stats.has_failed(step("error", details={"exit_code": 1})) is False
    assert tool_stats.has_failed(step("error", request=asked)) is True
    assert tool_stats.has_failed(step("invalid", ran=False)) is True


@pytest.mark.parametrize(
    ("calls", "days_later", "is_failing"),
    [
        ("xx", 0, False),
        ("xxx", 0, True),
        ("xxx.", 0, False),
        ("xxx", 1, True),
        ("xxx", 3, False),
        ("." * 30 + "xxx", 0, False),
        ("." * 30 + "xxxxx", 0, True),
        ("xxxx.xxx.xx", 0, True),
        ("x" * 30, 7, True),
        ("x" * 30, 10, False),
    ],
)
def test_failures_fade_with_time_and_with_successes(recent_after, calls, days_later, is_failing):
    assert recent_after(calls, days_later).keeps_failing is is_failing


def test_merit_puts_working_before_quick_and_untried_before_failing(recent_after):
    results = [
        recent_after("....."),
        recent_after(".....", seconds=60),
        recent_after(""),
        recent_after("xxx"),
    ]
    merits = [recent.merit for recent in results]
    assert merits == sorted(set(merits), reverse=True)
