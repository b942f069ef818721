from agent_tui_sessions.events import (
    ApprovalRequested,
    Decided,
    Revoked,
    Rewound,
    SideCall,
    TurnEnded,
    UserMessage,
)
from agent_tui_sessions.records import Charge
from agent_tui_sessions.state import State, branch
from tests.support.logs import calls, result, turn


def numbered(*events):
    return [event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1)]


def test_an_approval_waits_until_it_is_answered_or_its_step_ends():
    asked = [UserMessage(text="Go"), calls(1), ApprovalRequested(step=1, tool="shell", title="", why="")]
    paused = State(numbered(*asked, TurnEnded(status="paused")))
    assert list(paused.approvals) == [3] and paused.unfinished
    for ending in (Decided(step=1, allowed=True, by="user", request=3), result(1)):
        assert State(numbered(*asked, ending)).approvals == {}


def test_a_rewind_takes_back_the_conversation_but_not_money_grants_or_step_numbers():
    plan = [{"text": "Later", "status": "pending"}]
    log = numbered(
        *turn("First"),
        UserMessage(text="Second"),
        calls(2),
        Decided(step=2, allowed=True, by="user", granted=["shell(make)", "shell(ls)"]),
        result(2, details={"plan": plan, "cwd": "src"}),
        SideCall(purpose="summary", model="m", charge=Charge(cost_usd=2)),
        Revoked(rule="shell(ls)"),
        Rewound(to_seq=5),
    )
    before, after = State(log[:-1]), State(log)
    assert (len(before.plan), before.cwd, before.unfinished) == (1, "src", True)
    assert (after.plan, after.cwd, after.unfinished, list(after.steps)) == ([], None, False, [1])
    assert (after.spent.cost_usd, after.grants, after.last_step) == (2, ["shell(make)"], 2)
    before.apply(log[-1])
    assert (before.events, before.steps) == (after.events, after.steps)


def test_a_rewind_can_lead_back_into_what_was_rewound():
    log = numbered(*turn("First"), Rewound(to_seq=1), UserMessage(text="Other"), Rewound(to_seq=3))
    assert [event.seq for event in branch(log, 7)] == [1, 6, 7]
    assert [event.seq for event in branch(log)] == [1, 2, 3, 8]
