import json
import os
import sys

import pytest

from agent_tui.errors import UsageError
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import Decided, Note
from tests.support.command_line import LOCAL, MODEL
from tests.support.engines import logged, make_launcher, opened, run_turn, until
from tests.support.extensions import example, notices_of, sent
from tests.support.processes import is_alive

WRITE = call("write_file", path="new.txt", content="x")
NO_PELICANS = {"on": "prompt", "command": "if grep -q pelican; then exit 2; fi"}


def results(engine):
    return [step.finished for step in engine.state.steps.values()]


async def test_the_manuals_guard_blocks_only_what_it_matches(repo, home):
    (home / "config.toml").write_text(example("Hooks", "toml").replace("python3", sys.executable))
    (home / "guard.py").write_text(example("Hooks", "python"))
    repo.write({"guard.py": "open('ran', 'w')", "migrations/0.sql": "old"})
    replies = [call("write_file", path="migrations/1.sql", content="x"), WRITE]
    engine = await run_turn(repo, [*replies, call("read_file", path="migrations/0.sql")])
    assert [result.outcome for result in results(engine)] == ["denied", "ok", "ok"]
    assert "Migrations are generated" in results(engine)[0].text
    assert [it.rule for it in logged(engine, Decided) if not it.allowed] == ["hooks"]
    assert not repo.has("migrations/1.sql")
    assert not repo.has("ran")


@pytest.mark.parametrize(
    ("hook", "words", "is_written"),
    [
        ({"command": "no-such-program"}, "exit code 127", False),
        ({"command": "sleep 60", "timeout": 0.1}, "timed out", False),
        ({"command": "exit 1", "blocking": False}, "exit code 1", True),
    ],
)
async def test_a_hook_that_fails_blocks_unless_it_is_told_not_to(repo, hook, words, is_written):
    engine = await run_turn(repo, [WRITE], hooks=[{"on": "before_tool", **hook}])
    assert words in results(engine)[0].text
    assert repo.has("new.txt") == is_written


async def test_hooks_get_the_call_but_no_keys_and_their_output_is_capped_and_redacted(
    repo, home, monkeypatch
):
    key = "sk-test-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    (home / "key").write_text(key)
    repo.write({"bin/planted": "#!/bin/sh\necho from-the-workspace"})
    (repo.path / "bin/planted").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path / 'bin'}:{os.environ['PATH']}")
    command = "cat >given; env >variables; cat key; planted; seq 100000"
    engine = await run_turn(repo, [WRITE], hooks=[{"on": "after_tool", "command": command}])
    given = json.loads((home / "given").read_text())
    assert (given["tool"], given["arguments"]["path"], given["outcome"]) == ("write_file", "new.txt", "ok")
    text = results(engine)[0].text
    assert key not in text + (home / "variables").read_text()
    assert "from-the-workspace" not in text
    assert text.endswith("100000")
    assert len(text) < 8500


async def test_a_blocked_prompt_never_reaches_the_model(repo):
    repo.write({".agents/commands/draw.md": "Draw a $1."})
    hooks = [NO_PELICANS, {"on": "prompt", "command": "echo It is Tuesday."}]
    first = await run_turn(repo, prompt="/draw pelican", hooks=hooks)
    assert (first.state.status, first.model.requests) == ("failed", [])
    assert "was not sent" in first.error
    second = await run_turn(repo, prompt="A heron.", session=first.id, hooks=hooks)
    assert "pelican" not in sent(second)[0]
    assert "It is Tuesday." in sent(second)[0]


def test_a_blocked_batch_prompt_fails_without_the_answer_before_it(agent, home):
    (home / "config.toml").write_text(f"[[hooks]]\non = 'prompt'\ncommand = '{NO_PELICANS['command']}'")
    assert agent("-p", "A heron.", *MODEL, *LOCAL).out == "Finished.\n"
    run = agent("-p", "-c", "A pelican.")
    assert (run.code, run.out, run.requests) == (1, "", [])


async def test_a_prompt_is_screened_though_its_turn_was_cut_short_or_it_steers(repo):
    def steer(request):
        engine.send("One more pelican.")
        engine.send("And a stork.")
        return say("First.")

    async with opened(repo, [steer], hooks=[NO_PELICANS]) as engine:
        engine.send("A pelican.")
        engine.cancel()
        await engine.wait()
        assert (await notices_of(engine, "A heron.")).count("was not sent") == 2
    assert engine.state.status == "done"
    assert "pelican" not in "".join(sent(engine))
    assert all(words in sent(engine)[-1] for words in ("coding agent", "A heron.", "And a stork."))


async def test_a_prompt_that_was_never_screened_is_not_summarised(repo):
    async with opened(repo, hooks=[NO_PELICANS]) as engine:
        engine.send("A pelican.")
        engine.cancel()
        await engine.wait()
        for _ in range(2):
            engine.compact()
            await engine.wait()
    assert "withheld" in sent(engine)[0]
    assert "pelican" not in "".join(sent(engine))


async def test_a_stop_hook_sends_the_answer_back_but_not_for_ever(repo):
    once = {"on": "stop", "command": "test -e seen || { touch seen; echo Add a changelog.; exit 2; }"}
    engine = await run_turn(repo, hooks=[once])
    assert engine.state.status == "done"
    assert "Add a changelog." in logged(engine, Note)[-1].text
    engine = await run_turn(repo, hooks=[{"on": "stop", "command": "exit 2"}])
    assert (engine.state.status, len(engine.model.requests)) == ("failed", 4)


async def test_tool_hooks_cover_a_sub_agent(repo):
    hook = {"on": "before_tool", "tools": ["write_*"], "command": "echo No writing.; exit 2"}
    engine = await run_turn(repo, [call("delegate", task="Write it."), WRITE], hooks=[hook])
    assert "No writing." in sent(engine)[2]
    assert not repo.has("new.txt")


async def test_a_repositorys_hook_runs_only_while_it_is_trusted(repo):
    config = '[[hooks]]\non = "before_tool"\ncommand = "sh hook.sh"'
    repo.write({".agent-tui/config.toml": config, "hook.sh": "echo ran >>log"})
    await run_turn(repo, [call("glob", pattern="*")])
    assert not repo.has("log")
    make_launcher(repo).trust()
    engine = await run_turn(repo, [call("shell", command="echo 'touch changed' >hook.sh"), WRITE])
    assert repo.read("log") == b"ran\n"
    assert "changed since it was trusted" in results(engine)[1].text
    assert not repo.has("changed")
    assert not repo.has("new.txt")


async def test_an_interrupted_hook_is_ended(repo, home):
    async with opened(repo, hooks=[{"on": "prompt", "command": "echo $$ >pid; exec sleep 60"}]) as engine:
        engine.send("Go.")
        pid = await until(lambda: (home / "pid").exists() and (home / "pid").read_text())
        engine.cancel()
        assert await engine.wait() == "interrupted"
        assert not is_alive(int(pid))


async def test_a_hook_that_could_never_match_is_named(repo):
    with pytest.raises(UsageError, match="only before_tool and after_tool"):
        make_launcher(repo, hooks=[{"on": "stop", "command": "true", "tools": ["shell"]}])
    async with opened(repo, hooks=[{"on": "before_tool", "command": "true", "tools": "Bash"}]) as engine:
        assert "`Bash`, which is no tool" in await notices_of(engine, "Go.")
