import json

import pytest

from agent_tui.acp.approvals import tool_call_for
from agent_tui.core.log_redaction import withhold_secret_files
from agent_tui.history.undo import History
from agent_tui.models.scripted import call, say
from agent_tui.ui.approval.content import hunks
from agent_tui_sessions.events import ApprovalRequested, ToolFinished, ToolStarted
from agent_tui_tools.registry import Registry
from tests.support.engines import logged, next_approval, opened, run_turn

UPDATE = ("*** Update File: a.txt", "-old", "+new")
ADD = ("*** Add File: b.txt", "+fresh")
MOVE = ("*** Update File: a.txt", "*** Move to: moved.txt")


def patch(*lines):
    return call("apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


def outcomes(engine):
    return [it.outcome for it in logged(engine, ToolFinished)]


async def test_the_log_has_the_translation_and_the_model_its_own_call(repo):
    made = call("Grep", pattern="x", head_limit=1)
    engine = await run_turn(repo, [made, call("shell", command="touch a", cmd="touch b")])
    assert [it.tool for it in logged(engine, ToolStarted)] == ["grep"]
    assert outcomes(engine) == ["ok", "invalid"]
    reply, result = engine.model.requests[1].messages[-2:]
    assert reply.calls == [result.call] == [made.calls[0].model_copy(update={"step": 1})]
    assert result.text.startswith("[Ignored, as grep has no such option: head_limit.]")


@pytest.mark.parametrize(("model", "is_declared"), [("openai/gpt-4.1", True), ("openai/gpt-4o", False)])
async def test_apply_patch_is_declared_to_some_models_and_understood_from_all(repo, model, is_declared):
    engine = await run_turn(repo, [patch(*ADD)], model=model)
    assert ("apply_patch" in json.dumps(engine.model.requests[0].tools)) == is_declared
    assert repo.read("b.txt") == b"fresh\n"


async def test_rules_judge_a_command_in_its_workdir(repo):
    repo.commit({"locked/a": "kept"})
    await run_turn(repo, [call("shell", command="echo x > a", workdir="locked")], deny=["write(locked/**)"])
    assert repo.read("locked/a") == b"kept"


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"deny": ["edit_file"]}, ["ok", "denied"]),
        ({"deny": ["write_file"], "allow": ["apply_patch"]}, ["denied", "ok"]),
        ({"deny": ["apply_patch"], "allow": ["write_file"]}, ["denied", "denied"]),
        ({"mode": "ask", "allow": ["edit_file"]}, ["denied", "ok"]),
        ({"mode": "ask", "allow": ["apply_patch"], "ask": ["edit_file"]}, ["ok", "denied"]),
        ({"mode": "plan", "allow": ["apply_patch"]}, ["denied", "denied"]),
    ],
)
async def test_rules_on_the_file_tools_hold_for_a_patch(repo, settings, wanted):
    repo.commit({"a.txt": "old\n"})
    engine = await run_turn(repo, [patch(*ADD), patch(*UPDATE)], batch=True, on_ask="deny", **settings)
    assert outcomes(engine) == wanted


async def test_hooks_on_the_file_tools_get_plain_calls(repo, home):
    repo.commit({"a.txt": "old\n"})
    edits = [{"old_string": "new", "new_string": "1"}, {"old_string": "1", "new_string": "2"}]
    hooks = [
        {"on": "before_tool", "tools": ["edit_file", "write_file"], "command": "(cat; echo) >>plain"},
        {"on": "before_tool", "tools": ["apply_patch"], "command": "cat >whole"},
    ]
    await run_turn(
        repo, [patch(*UPDATE, *ADD), call("MultiEdit", file_path="a.txt", edits=edits)], hooks=hooks
    )
    given = [json.loads(line)["arguments"] for line in (home / "plain").read_text().splitlines() if line]
    assert [it.get("new_string") or it["content"] for it in given] == ["new\n", "fresh\n", "1", "2"]
    assert len(json.loads((home / "whole").read_text())["paths"]) == 2


async def test_a_patch_is_checked_and_brings_nested_instructions(repo):
    repo.commit({"pkg/AGENTS.md": "Mind the okapi."})
    engine = await run_turn(repo, [patch(*ADD, "*** Add File: pkg/a.toml", "+a =")], lint="echo saw {path}")
    told = "\n".join(it.text for it in engine.model.requests[-1].messages)
    assert all(it in told for it in ("saw b.txt", "saw pkg/a.toml", "syntax error", "okapi"))


async def test_undo_brings_back_an_ignored_file_that_a_patch_deleted(repo):
    repo.commit({".gitignore": "*.log\n", "a.txt": "old\n"})
    repo.write({"notes.log": "mine"})
    async with opened(repo, [patch("*** Delete File: notes.log", *MOVE)], mode="auto") as engine:
        engine.send("Go.")
        await engine.wait()
        assert not repo.has("notes.log")
        history = History(engine.parts.journal, engine.checkpoints)
        await history.apply(await history.plan_undo())
    assert (repo.read("notes.log"), repo.has("a.txt"), repo.has("moved.txt")) == (b"mine", True, False)


async def test_a_read_only_sub_agent_cannot_patch(repo):
    replies = [call("Task", prompt="Look.", subagent_type="Explore"), patch(*ADD), say("No."), say("Done.")]
    engine = await run_turn(repo, replies)
    assert "may not be written" in engine.model.requests[2].messages[-2].text and not repo.has("b.txt")


def test_a_role_can_patch_only_with_both_file_tools():
    roles = [["edit_file"], ["write_file", "shell"], ["edit_file", "write_file"]]
    assert [bool(Registry.built_in(it).get("apply_patch")) for it in roles] == [False, False, True]


@pytest.mark.parametrize(
    ("lines", "choices", "words"), [(UPDATE, 2, "fresh"), (MOVE, 0, "a.txt is moved to")]
)
async def test_an_approval_shows_every_file_of_a_patch(repo, lines, choices, words):
    repo.commit({"a.txt": "old\n"})
    async with opened(repo, [patch(*lines, *ADD)], mode="ask") as engine:
        engine.send("Go.")
        request: ApprovalRequested = await next_approval(engine)
    assert len(hunks(request)) == choices
    in_editor = tool_call_for(request, engine.state, repo.path)
    assert words in in_editor.model_dump_json() and len(in_editor.locations) >= 2


async def test_an_export_leaves_out_secret_files_in_every_dialect(repo):
    replies = [
        call("Write", file_path=".env", content="wombat"),
        call("Write", file_path=".env", content="wombat", text="wombat 2"),
        patch("*** Add File: .env", "+wombat"),
    ]
    events = (await run_turn(repo, replies)).state.log
    assert "wombat" not in "".join(it.model_dump_json() for it in withhold_secret_files(events).events)
