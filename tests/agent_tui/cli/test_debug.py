import asyncio
import json
import os
import shlex
from dataclasses import replace

import pytest

from agent_tui.cli import main
from agent_tui.models.scripted import call
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.records import Answer
from tests.support.checkpoints import picture
from tests.support.engines import next_approval, opened
from tests.support.history import edit, session_of, sh

SANDBOXES = [
    "local",
    pytest.param("bwrap", marks=pytest.mark.bwrap),
    pytest.param("docker", marks=pytest.mark.docker),
]


@pytest.fixture
def ask(repo, monkeypatch, capsys):
    """Runs a command with --json, and checks that it leaves the workspace alone."""
    monkeypatch.chdir(repo.path)

    def ask(*arguments):
        before = picture(repo.path), picture(repo.path / ".git")
        code = main([*arguments, "--json"])
        assert (picture(repo.path), picture(repo.path / ".git")) == before
        printed = capsys.readouterr()
        return {"code": code, "err": printed.err} | json.loads(printed.out or "{}")

    return ask


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_replay_has_git_and_dependencies_and_keeps_absolute_paths_in_the_copy(
    repo, ask, monkeypatch, sandbox
):
    tool = f'#!/bin/sh\necho ran >> "{repo.path}/log"\n'
    repo.write({".venv/bin/tool": tool, ".gitignore": ".venv\n"})
    (repo.path / ".venv/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    replies = [
        sh(f"tool && pwd > {shlex.quote(str(repo.path))}/where && git show HEAD:README.md > old"),
        call("read_file", path="log"),
        call("write_file", path=str(repo.path / "log"), content="anew"),
        sh("mkdir d && cd d && false"),
        sh("touch here"),
    ]
    session_of(repo, replies, sandbox=sandbox)
    assert repo.has("d/here") and repo.has("old") and repo.read("log") == b"anew"
    result = ask("replay")
    assert [step["verdict"] for step in result["steps"]] == ["same"] * 4 and result["code"] == 0


def test_replay_starts_each_step_from_the_files_that_it_had(repo, ask):
    session = session_of(repo, [sh("cp README.md one")])
    repo.write({"README.md": "mine\n"})
    session_of(repo, [sh("cp README.md two")], session=session)
    assert ask("replay")["code"] == 0


def test_replay_names_the_first_step_whose_files_or_status_differ(repo, ask, capsys):
    session_of(repo, [sh("true"), sh("echo $$ > pid"), sh("echo $$ > more")])
    result = ask("replay")
    assert (result["code"], result["step"], result["steps"][-1]["reasons"]) == (1, 2, ["pid differs"])
    (repo.path.parent / "marker").touch()
    session_of(repo, [sh("test -e ../marker")])
    assert (
        main(["replay"]) == 1
        and "exited with 0 in the session, but now it exited with 1" in capsys.readouterr().out
    )


def test_replay_never_reruns_host_commands_or_commits(repo, ask, tmp_path):
    replies = [
        sh(f"echo x >> {tmp_path}/count; touch a", on_host=True),
        call("git_commit", message="Add a", paths=["a"]),
        sh("cp a b"),
    ]
    session_of(repo, replies, allow=["host(*)", "git_commit"])
    result = ask("replay")
    assert [step["verdict"] for step in result["steps"]] == ["skipped", "skipped", "same"]
    assert (tmp_path / "count").read_text() == "x\n"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_bisect_finds_the_step_although_the_check_makes_a_mess(repo, ask, sandbox):
    repo.write({"n": "good\n", "node_modules/want": "good\n"})
    replies = [sh(f"touch {number}") for number in range(7)]
    replies[4] = sh("echo bad > n")
    session_of(repo, replies, sandbox=sandbox)
    check = f"test ! -e mess && touch mess && cmp '{repo.path}/n' node_modules/want && rm n"
    result = ask("bisect", "--check", check)
    assert (result["code"], result["step"]) == (0, 5) and result["err"].count(" step ") <= 5


def test_bisect_tells_apart_breaks_that_are_old_mended_or_the_users(repo, ask, capsys):
    session = session_of(repo, [sh("touch test"), sh("touch bug"), sh("rm bug"), sh("touch late")])
    repo.write({"mine": ""})
    session_of(repo, [sh("touch last")], session=session)

    def found(check, *flags):
        result = ask("bisect", "--check", check, *flags)
        return result["code"], result["verdict"], result["step"]

    assert found("test -e test -a ! -e late") == (0, "broken", 4)
    assert found("false") == (1, "never_passed", 0)
    assert found("test ! -e bug") == (1, "passes", None)
    assert found("test ! -e bug", "--every-step") == (0, "broken", 2)
    assert found("test ! -e mine") == (1, "broken", None)
    assert main(["bisect", "--check", "test ! -e last || { echo oops; sleep 600; }", "--timeout", "2"]) == 0
    assert "Step 5 broke the check: shell touch last" in capsys.readouterr().out


def test_why_follows_a_line_through_edits_renames_undo_and_forks(repo, ask, capsys):
    repo.write({"a": "one\ntwo\nthree\n"})
    reasoned = replace(edit("a", "two", "deux"), reasoning="French is wanted.")
    first = session_of(repo, [sh("true"), reasoned], prompt="Translate.")
    main(["fork", first])
    second = session_of(repo, [sh("(echo top; cat a) > b; rm a")])
    session_of(repo, [edit("b", "deux", "zwei")])
    main(["undo"])
    repo.write({"b": b"mine\n" + repo.read("b")})
    capsys.readouterr()
    found = ask("why", "b:4")
    assert (found["session"], found["step"], found["path"], found["line"]) == (first, 2, "a", 2)
    assert ask("why", "b:2")["session"] == second
    assert [(ask("why", f"b:{line}")["step"], ask("why", f"b:{line}")["code"]) for line in (1, 3)] == [
        (None, 1)
    ] * 2
    assert main(["why", "b:4"]) == 0
    printed = capsys.readouterr().out
    assert "Translate." in printed and "French is wanted." in printed


@pytest.mark.parametrize("place", ["README.md", "README.md:0", "README.md:2", "README.md:x", "none:1", ".:1"])
def test_why_refuses_a_place_that_is_not_there(ask, place):
    assert ask("why", place)["code"] == 2


def test_replay_starts_where_the_session_did_and_covers_added_folders(repo, ask, tmp_path, monkeypatch):
    repo.write({"sub/a": "1"})
    extra = tmp_path.resolve() / "extra"
    extra.mkdir()
    monkeypatch.setattr(type(repo), "workspace", Workspace.around(repo.path / "sub"))
    session_of(repo, [sh(f"cp a b && cat a >> {extra}/c")], add_dir=[str(extra)])
    assert repo.has("sub/b") and ask("replay")["code"] == 0 and (extra / "c").read_text() == "1"


def test_replay_runs_a_call_as_the_user_edited_it(repo, ask):
    async def run():
        async with opened(repo, [sh("touch asked")], mode="ask") as engine:
            engine.send("Go.")
            request = await next_approval(engine)
            engine.decide(request.seq, Answer(approved=True, arguments='{"command": "touch edited"}'))
            await engine.wait()

    asyncio.run(run())
    assert repo.has("edited") and [step["verdict"] for step in ask("replay")["steps"]] == ["same"]


def test_commands_in_a_linked_worktrees_copy_do_not_reach_the_repository(repo, ask, tmp_path, monkeypatch):
    common = repo.path / ".git"
    repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    repo.path = tmp_path.resolve() / "linked"
    monkeypatch.chdir(repo.path)
    session_of(repo, [sh("echo bad > README.md")])
    before = picture(common)
    assert ask("bisect", "--check", "git add -A && git diff --quiet HEAD")["step"] == 1
    assert picture(common) == before


def test_replay_knows_the_paths_of_a_folder_that_has_moved(repo, ask, tmp_path, monkeypatch):
    session = session_of(repo, [sh(f"echo x > '{repo.path}/a'")])
    repo.path = repo.path.rename(tmp_path.resolve() / "moved")
    monkeypatch.chdir(repo.path)
    assert [step["verdict"] for step in ask("replay", session)["steps"]] == ["same"]


@pytest.mark.bwrap
def test_replay_follows_a_cd_that_ran_in_the_read_only_sandbox(repo, ask):
    repo.commit({"sub/a": "a\n"})
    session = session_of(repo, [sh("cd sub && ls")], mode="plan", sandbox="bwrap")
    session_of(repo, [sh("touch made")], session=session, sandbox="bwrap")
    assert repo.has("sub/made")
    assert [step["verdict"] for step in ask("replay", session)["steps"]] == ["same"]
