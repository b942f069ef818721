import pytest

from agent_tui.core.startup import REGISTRIES
from agent_tui.models.scripted import call, say
from agent_tui_sandboxes.backends.local import LocalSandbox
from agent_tui_sessions.events import ApprovalRequested, Note, ToolFinished
from agent_tui_sessions.records import Answer
from tests.support.engines import logged, next_approval, opened, run_turn, until
from tests.support.sandboxes import BWRAP, DOCKER, is_running, unique_nap

WAITING_INSTALL = "touch began; until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def suggest(monkeypatch):
    def suggest(command):
        async def suggested_setup(_):
            return command

        monkeypatch.setattr(LocalSandbox, "suggested_setup", suggested_setup)

    return suggest


def told(engine):
    return " ".join(note.text for note in logged(engine, Note) if note.topic == "sandbox")


async def answer_the_offer(engine, approved=True):
    engine.send("Go.")
    engine.decide((await next_approval(engine)).seq, Answer(approved=approved))


@pytest.mark.parametrize("ending", ["done", "interrupted"])
async def test_the_registries_are_open_only_while_an_approved_install_runs(repo, suggest, ending):
    suggest(WAITING_INSTALL)
    async with opened(repo, mode="auto") as engine:
        await answer_the_offer(engine)
        await until(lambda: repo.has("began"))
        assert engine.policy.granted == [REGISTRIES]
        if ending == "done":
            repo.write({"go": ""})
        else:
            engine.cancel()
        assert await engine.wait() == ending
        assert engine.policy.granted == []
    assert ("were installed" in told(engine)) == (ending == "done")


async def test_a_failed_install_is_reported_and_the_turn_goes_on(repo, suggest):
    suggest("echo no such $((6 * 7)); exit 3")
    async with opened(repo, mode="auto") as engine:
        await answer_the_offer(engine)
        assert await engine.wait() == "done"
    assert "exit code 3:\nno such 42" in told(engine)


async def test_a_declined_install_is_not_run_or_offered_again(repo, suggest):
    suggest("touch installed")
    async with opened(repo, mode="auto") as engine:
        await answer_the_offer(engine, approved=False)
        await engine.wait()
        engine.send("Go on.")
        assert await engine.wait() == "done"
    assert len(logged(engine, ApprovalRequested)) == 1 and not repo.has("installed")
    assert "not installed" in told(engine)


async def test_an_approved_plan_gets_the_offer_before_its_first_step(repo, suggest):
    suggest("touch installed")
    replies = [call("propose_plan", steps=["Test"], confidence="high"), call("shell", command="ls installed")]
    async with opened(repo, replies, mode="plan") as engine:
        await answer_the_offer(engine)
        engine.set_mode("auto")
        offer = await until(lambda: [it for it in engine.state.approvals.values() if it.kind == "setup"], 10)
        engine.decide(offer[0].seq, Answer(approved=True))
        assert await engine.wait() == "done"
    assert logged(engine, ToolFinished)[-1].details["exit_code"] == 0


@pytest.mark.parametrize(("settings", "is_told"), [({"batch": True}, True), ({"mode": "plan"}, False)])
async def test_batch_and_plan_mode_offer_no_install(repo, suggest, settings, is_told):
    suggest("touch installed")
    engine = await run_turn(repo, **settings)
    assert engine.state.status == "done" and not repo.has("installed")
    assert ("`touch installed` installs them" in told(engine)) == is_told


@pytest.mark.parametrize("sandbox", ["local", BWRAP, DOCKER])
async def test_a_message_in_plan_mode_stops_what_could_still_write(repo, sandbox):
    job, stray = unique_nap(), unique_nap()
    start = call("shell", command=f"{stray} >/dev/null 2>&1 &\n{job}", background=True)
    script = [start, say("Started."), say("Planned."), call("shell", command="touch after")]
    async with opened(repo, script, mode="auto", sandbox=sandbox, image="host") as engine:
        engine.send("Serve.")
        await engine.wait()
        engine.set_mode("plan")
        await until(lambda: is_running(job) and is_running(stray))
        engine.send("Plan.")
        await engine.wait()
        await until(lambda: not is_running(job) and not is_running(stray))
        engine.set_mode("auto")
        engine.send("Build.")
        await engine.wait()
    assert told(engine).count("have been stopped") == 1 and "died" not in told(engine)
    assert logged(engine, ToolFinished)[-1].outcome == "ok" and repo.has("after")
