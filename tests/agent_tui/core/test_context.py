import asyncio
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_tui.core.context import View
from agent_tui.models.protocol import ModelError, Reply
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import ToolFinished
from agent_tui_sessions.records import Answer
from tests.support.engines import logged, open_engine, together
from tests.support.fixtures import Repo
from tests.support.strict_model import StrictModel

REPLIES = {
    "answer": lambda: say("Some words of an answer."),
    "read": lambda: call("read_file", path="long.txt"),
    "many": lambda: together(
        call("glob", pattern="*"), call("write_file", path="a", content="x"), call("nope")
    ),
    "cut": lambda: Reply(text="Half", finish="length"),
    "retry": lambda: ModelError("server", "Busy.", retry_after=0.001),
    "fatal": lambda: ModelError("auth", "No key."),
    "overflow": lambda: ModelError("overflow", "Too long."),
}
ACTIONS = ["send", "queue", "cancel", "carry_on", "compact", "model", "mode", "approve", "reject", "restart"]


async def act(engine, action):
    match action:
        case "send" | "queue":
            getattr(engine, action)("A message.")
        case "cancel" | "carry_on":
            getattr(engine, action)()
        case "compact" if (
            not engine.busy and not engine.state.open_steps and len(engine.context_report()) > 3
        ):
            engine.compact()
        case "model":
            engine.set_model(
                "openai/gpt-4o-mini" if engine.settings.model == "openai/gpt-4o" else "openai/gpt-4o"
            )
        case "mode":
            engine.set_mode("plan" if engine.settings.mode == "ask" else "ask")
        case "approve" | "reject" if engine.state.approvals:
            engine.decide(min(engine.state.approvals), Answer(approved=action == "approve"))


async def after_events(engine, count):
    """Returns when that many more events are logged, or the engine has come to rest."""
    target = engine.state.seq + count
    while engine.state.seq < target and engine.busy and not engine.state.approvals:
        await asyncio.sleep(0)


async def play(repo, replies, actions):
    model = StrictModel([REPLIES[name]() for name in replies], window=5000)
    engine = await open_engine(repo, model, context_window=5000)
    engine.send("Begin.")
    for action, delay in actions:
        await after_events(engine, delay)
        if action == "restart":
            await engine.close()
            engine = await open_engine(repo, model, engine.id, context_window=5000)
        await act(engine, action)
    engine.cancel()
    await engine.wait()
    model.replies.clear()
    engine.take_waiting()
    engine.send("One last thing.")
    status = await engine.wait()
    await engine.close()
    return engine, status


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.lists(st.sampled_from(list(REPLIES)), min_size=4, max_size=14),
    st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 8)), min_size=4, max_size=14),
)
def test_any_interleaving_of_cancel_fault_compaction_and_model_switch_leaves_a_valid_history(
    replies, actions
):
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo(Path(folder).resolve() / "repo")
        repo.write({"long.txt": "a line of some length\n" * 250})
        engine, status = asyncio.run(play(repo, replies, actions))
    assert (engine.model.faults, status) == ([], "done")
    assert sorted(result.step for result in logged(engine, ToolFinished)) == list(engine.state.steps)
    rebuilt = View.of(engine.store.events(engine.id), engine.store.blob).messages
    assert rebuilt[:-1] == engine.model.requests[-1].messages
