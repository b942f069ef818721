import asyncio
import json

import pytest

from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.history.export.bundle import import_session
from agent_tui.history.export.session_export import export_session
from agent_tui.history.undo import History
from agent_tui.models.scripted import call
from agent_tui_sessions.events import ApprovalRequested, ToolFinished
from agent_tui_sessions.records import Answer
from agent_tui_tools.custom import definition
from tests.support.command_line import MODEL
from tests.support.custom_tools import COUNT_WORDS, create
from tests.support.engines import logged, next_approval, opened, run_turn, together
from tests.support.logs import tool_totals

IN_DOCKER = {"sandbox": "docker", "image": "host"}
UNASKED = IN_DOCKER | {"allow": ["create_tool"]}
COUNT = call("count_words", text="one two three")
SAVE = {
    "source": "def run(text):\n    if text != 'dry':\n        open('saved', 'w').write(text)\n    return 1",
    "test": "def test_it():\n    assert run('dry') == 1",
}


def results(engine):
    return [(it.outcome, it.text) for it in logged(engine, ToolFinished)]


async def offered(repo, session=None):
    async with opened(repo, session=session) as engine:
        return "count_words" in engine.parts.tool_env.registry.names


async def test_without_a_sandbox_no_tool_is_made(repo):
    engine = await run_turn(repo, [create()], allow=["create_tool"])
    ((outcome, text),) = results(engine)
    assert outcome == "denied"
    assert "this session has none" in text
    assert "create_tool" not in repr(engine.model.requests[0].tools)


@pytest.mark.docker
async def test_a_tool_is_approved_then_tested_then_called_and_goes_with_its_session(repo, store, tmp_path):
    repo.commit({"json.py": "raise SystemExit(9)"})
    tested = create(test="open('tested', 'w').close()\n" + COUNT_WORDS["test"])
    script = [tested, tested, together(COUNT, call("count_words", text=3, size=1))]
    async with opened(repo, script, mode="auto", **IN_DOCKER) as engine:
        engine.send("Make a tool.")
        for approved in (False, True):
            request = await next_approval(engine)
            assert "+    return {'words': len(text.split())}" in request.diff
            assert not repo.has("tested")
            engine.decide(request.seq, Answer(approved=approved))
        assert await engine.wait() == "done"
        rejected, made, counted, wrong = results(engine)
        assert (rejected[0], made[0], counted) == ("rejected", "ok", ("ok", '{"words": 3}'))
        assert wrong[0] == "invalid"
        assert repo.has("tested")
        declared = ["'count_words'" in repr(request.tools) for request in engine.model.requests]
        assert declared == [False, False, True, True]
        history = History(engine.parts.journal, engine.checkpoints)
        fork = history.fork()
        await history.apply(await history.plan_rewind(1))
        assert "count_words" not in engine.parts.tool_env.registry.names

    delete_sessions(store, [store.find(engine.id)])
    assert results(await run_turn(repo, [COUNT], session=fork, **IN_DOCKER))[-1] == counted
    assert results(await run_turn(repo, [COUNT], session=fork))[-1][0] == "denied"
    assert not await offered(repo)

    export_session(store, store.find(fork), tmp_path / "session.zip")
    delete_sessions(store, [store.find(fork)])
    import_session(store, repo.workspace, tmp_path / "session.zip")
    async with opened(repo, session=fork) as engine:
        assert "count_words" not in engine.parts.tool_env.registry.names
        items = engine.subscribe(engine.state.seq)
    assert any(["not approved here" in getattr(item, "text", "") async for item in items])


@pytest.mark.docker
async def test_a_test_that_fails_or_proves_nothing_makes_no_tool(repo):
    tests = {
        "assert run(text='a') == {'words': 2}": "    assert run(text='a') == {'words': 2}\n",
        "def check():\n    assert run(text='a')": "never got to call",
        "assert run(text='a') != 5": "also passes when `run` does nothing",
        "raise SystemExit(0)\nassert run(text='a')": "cut short",
    }
    engine = await run_turn(repo, [together(*(create(test=test) for test in tests), COUNT)], **UNASKED)
    *refusals, uncalled = results(engine)
    for (outcome, text), message in zip(refusals, tests.values(), strict=True):
        assert outcome == "error"
        assert message in text
    assert "no tool called 'count_words'" in uncalled[1]


@pytest.mark.docker
async def test_a_call_is_judged_and_checkpointed_and_its_arguments_stay_data(repo):
    text = "'; touch a #\nEND\n$(touch b) `touch c` \\ \x01 é"
    save = call("count_words", text=text)
    async with opened(repo, [create(**SAVE), save, save], mode="ask", **UNASKED) as engine:
        engine.send("Save it.")
        request = await next_approval(engine)
        assert (request.tool, request.always_rules) == ("count_words", ["shell(tool:count_words *)"])
        engine.decide(request.seq, Answer(approved=True, always="session"))
        assert await engine.wait() == "done"
    assert len(logged(engine, ApprovalRequested)) == 1
    assert repo.read("saved") == text.encode()
    assert [change.path for change in engine.state.steps[2].finished.changes] == ["saved"]

    again = [call("count_words", text="other")]
    planned = await run_turn(repo, again, session=engine.id, mode="plan", **IN_DOCKER)
    assert "Read-only file system" in results(planned)[-1][1]
    ruled = await run_turn(repo, again, session=engine.id, deny=["count_words"], **IN_DOCKER)
    assert results(ruled)[-1][0] == "denied"
    assert repo.read("saved") == text.encode()


@pytest.mark.docker
async def test_a_tool_can_be_replaced_and_is_held_to_the_sandbox_and_its_limits(
    repo, store, tmp_path, monkeypatch
):
    outside = tmp_path / "outside.txt"
    outside.write_text("private")
    source = "import time\ndef run(text):\n    return eval(text)"
    texts = [f"open({str(outside)!r}).read()", "'line\\n' * 100_000", "x" * 80_000]
    script = [create(), create(source=source, test="assert run('1 + 1') == 2")]
    script.append(together(*(call("count_words", text=text) for text in texts)))

    def hurry(request):
        monkeypatch.setattr(definition, "MAX_SECONDS", 0.3)
        return call("count_words", text="time.sleep(600)")

    engine = await run_turn(repo, [*script, hurry], **UNASKED)
    _, _, hidden, long, large, slow = results(engine)
    assert "FileNotFoundError" in hidden[1]
    assert long[0] == "ok"
    assert len(long[1]) < 50_000
    assert "may have 80,000 bytes" in large[1]
    assert "Timed out" in slow[1]
    assert [(it.calls, it.failures) for it in tool_totals(store) if it.tool == "count_words"] == [(4, 3)]


@pytest.mark.docker
def test_a_kept_tool_serves_later_sessions_until_it_is_dropped(repo, home, agent):
    batch = ("--batch", *MODEL, "--sandbox", "docker", "--image", "host", "--mode", "auto")
    assert agent(*batch, "--allow", "create_tool", "Make it.", replies=[create()]).code == 0
    assert "It made: count_words" in agent("tools", "keep", "count").err
    assert agent("tools", "keep", "count_words").out == "Kept count_words for this project.\n"
    assert agent("tools", "kept").out == "count_words  Counts the words in a text.\n"
    assert COUNT_WORDS["source"] in agent("tools", "kept", "count_words").out
    assert json.loads(agent("tools", "kept", "--json").out) == [COUNT_WORDS]
    (file,) = home.glob("projects/*/tools/*")
    assert file.stat().st_mode & 0o077 == 0
    assert repo.git("status", "--porcelain") == ""

    later = agent(*batch, "Count them.", replies=[together(create(), COUNT)])
    assert "likeliest first: count_words" in later.requests[0].messages[0].text
    taken, counted = (it.text for it in later.requests[-1].messages if it.role == "tool")
    assert "is taken" in taken
    assert counted == '{"words": 3}'

    assert agent("tools", "drop", "count_words").code == 0
    assert "keeps no tool 'count_words'" in agent("tools", "drop", "count_words").err
    assert not asyncio.run(offered(repo))


def test_a_damaged_kept_tool_is_named_and_stops_nothing(repo, home, agent):
    assert agent("tools", "kept").out == "This project keeps no tools.\n"
    (project,) = home.glob("projects/*")
    (project / "tools").mkdir()
    (project / "tools" / "broken.json").write_text("{")
    (project / "tools" / "grep.json").write_text(json.dumps(COUNT_WORDS | {"name": "grep"}))
    assert "agent-tui tools drop broken" in agent("tools", "kept").out
    engine = asyncio.run(run_turn(repo, [call("grep", pattern="Sample")]))
    assert "README.md" in results(engine)[0][1]
    assert agent("tools", "drop", "broken").code == 0
