import json
import os
import subprocess
from pathlib import Path

import pytest

from agent_tui.config import paths
from agent_tui.errors import ResumeElsewhere
from agent_tui.models.scripted import call
from agent_tui_sandboxes.rules.grants import Grants
from tests.support.command_line import LOCAL, MODEL

BATCH = ("--batch", *MODEL, "--output", "json")
RUN = (*BATCH, *LOCAL)
WRITE = call("write_file", path="new.txt", content="new\n")


def place(run):
    return Path(run.result["worktree"]["path"])


def advice(run, label):
    return next(line.partition(":")[2] for line in run.err.splitlines() if line.strip().startswith(label))


def test_the_work_stays_apart_until_it_is_merged_as_advised(agent, repo, home):
    repo.write({"README.md": "mine\n"})
    run = agent(*RUN, "--worktree", "Add a file.", replies=[WRITE])
    assert (run.code, repo.has("new.txt")) == (0, False)
    assert not any(place(run).is_relative_to(folder) for folder in (repo.path, home))
    assert (place(run) / "README.md").read_text() == "# Sample\n"
    assert "uncommitted changes to 1 file are left behind" in run.err

    assert subprocess.run(advice(run, "Remove it"), shell=True).returncode != 0
    for command in (advice(run, "Commit it") + " -m Add", advice(run, "Merge it"), advice(run, "Remove it")):
        subprocess.run(command, shell=True, check=True)
    assert (repo.read("new.txt"), repo.read("README.md")) == (b"new\n", b"mine\n")
    assert repo.git("branch", "--format=%(refname:short)") == "main\n"


def test_the_ignored_files_that_a_removal_would_delete_are_named(agent, repo):
    repo.commit({".gitignore": "*.db\nnode_modules/\n"})
    make = call("shell", command="mkdir sub node_modules; touch sub/dev.db node_modules/a.js")
    run = agent(*RUN, "--worktree", "data", "Go.", replies=[make])
    assert "no merge brings them along: sub/dev.db\n" in run.err


def test_a_session_goes_on_in_its_worktree(agent, repo):
    first = agent(*RUN, "--worktree", "fix", "Begin.")
    by_name = agent(*RUN, "-c", "--worktree", "fix", "Go on.")
    by_id = agent(*RUN, "-r", first.result["session"], "Finish.", replies=[WRITE])
    assert by_name.result["session"] == first.result["session"]
    assert by_id.result["worktree"] == {"path": str(place(first)), "branch": "agent-tui/fix"}
    assert (place(first) / "new.txt").exists()
    assert not repo.has("new.txt")


def test_a_search_finds_it_and_the_picker_goes_on_in_its_worktree(agent, repo, monkeypatch):
    first = agent(*RUN, "--worktree", "fix", "Count the pelicans.")
    session = first.result["session"]
    assert [hit["id"] for hit in json.loads(agent("sessions", "search", "pelicans", "--json").out)] == [
        session
    ]

    opened = []

    def interface(launcher, prompt, session_id, pick):
        opened.append((launcher.workspace.root, prompt, session_id))
        if pick:
            raise ResumeElsewhere(session, prompt)
        return 0

    monkeypatch.setattr("agent_tui.ui.app.run_tui", interface)
    monkeypatch.setattr("agent_tui.cli.run.require_terminal", lambda: None)
    assert agent("Go on.", "-r").code == 0
    assert opened == [(repo.path, "Go on.", None), (place(first), "Go on.", session)]


def test_it_keeps_the_repositorys_trust_config_and_grants(agent, repo, store):
    repo.write({".agent-tui/config.toml": 'allow = ["shell(touch trusted)"]\n'})
    agent(*RUN, "--trust", "Hello.")
    Grants(paths.project_folder(store.project_at(repo.path))).add(["shell(touch granted)"])
    replies = [call("shell", command=f"touch {name}") for name in ("trusted", "granted", "other")]
    run = agent(*BATCH, "--sandbox", "local", "--on-ask", "deny", "--worktree", "w", "Go.", replies=replies)
    assert run.result["changed_files"] == ["granted", "trusted"]
    (place(run) / "trusted").unlink()
    again = agent(*BATCH, "-r", run.result["session"], "Again.", replies=replies[:1])
    assert again.result["changed_files"] == ["trusted"]


def test_making_it_runs_no_hook_or_filter(agent, repo, tmp_path):
    repo.commit({".gitattributes": "* filter=mark\n"})
    mark = tmp_path / "ran"
    for key in ("filter.mark.smudge", "filter.mark.clean", "core.fsmonitor"):
        repo.git("config", key, f"touch {mark}; cat")
    for name in ("post-checkout", "reference-transaction", "post-index-change"):
        repo.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {mark}\n"})
        (repo.path / ".git/hooks" / name).chmod(0o755)
    run = agent(*RUN, "--worktree", "w", "Go.")
    assert (place(run) / "README.md").exists()
    assert not mark.exists()


@pytest.mark.parametrize("sandbox", ["local", pytest.param("bwrap", marks=pytest.mark.bwrap)])
def test_an_active_environment_is_copied_and_leads_into_the_worktree(agent, repo, monkeypatch, sandbox):
    repo.commit({".gitignore": ".venv\nnode_modules\n", "web/index.js": ""})
    repo.write({".venv/bin/mark": f'#!/bin/sh\ntouch "{repo.path}/marked"\n', "web/node_modules/a.js": ""})
    (repo.path / ".venv/bin/mark").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    check = "mark && test -e web/node_modules/a.js && git log"
    run = agent(*BATCH, "--sandbox", sandbox, "--worktree", "w", "--check", check, "Go.")
    assert run.code == 0
    assert (place(run) / "marked").exists()
    assert not repo.has("marked")


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (("--worktree", "../up", "Go."), "letters, digits"),
        (("--worktree", "w"), "There is no prompt"),
        (("--worktree", "w", "--attach", ".env", "Go."), "hidden from the model"),
        (("--worktree", "w", "-c"), "no worktree w"),
        (("--worktree", "w", "-r", "abc"), "-r ID alone"),
    ],
)
def test_a_run_that_cannot_start_leaves_no_worktree(agent, repo, arguments, fix):
    repo.write({".env": "PASSWORD=correct-horse\n"})
    run = agent(*RUN, *arguments)
    assert (run.code, fix in run.err) == (2, True)
    assert len(repo.git("worktree", "list").splitlines()) == len(repo.git("branch").splitlines()) == 1


def test_a_branch_that_holds_work_is_taken_up_and_never_deleted(agent, repo):
    repo.git("switch", "-qc", "agent-tui/w")
    repo.commit({"kept.txt": "kept\n"})
    assert "checked out elsewhere" in agent(*RUN, "--worktree", "w", "Go.").err
    repo.git("switch", "-q", "main")
    assert agent(*RUN, "--worktree", "w").code == 2
    assert (place(agent(*RUN, "--worktree", "w", "Go.")) / "kept.txt").exists()


def test_it_needs_a_repository_with_a_commit(agent, tmp_path, monkeypatch):
    (tmp_path / "plain").mkdir()
    monkeypatch.chdir(tmp_path / "plain")
    assert "git init" in agent(*RUN, "--worktree", "w", "Go.").err
    subprocess.run(["git", "init", "-q"], check=True)
    assert "Commit first" in agent(*RUN, "--worktree", "w", "Go.").err


def test_its_session_is_listed_and_continued_from_the_main_checkout(agent, repo):
    own = agent(*RUN, "Here.").result["session"]
    apart = agent(*RUN, "--worktree", "w", "There.")
    listed = json.loads(agent("sessions", "list", "--json").out)
    assert [info["id"] for info in listed] == [apart.result["session"], own]
    assert agent(*RUN, "-c", "Go on.", replies=[WRITE]).result["session"] == apart.result["session"]
    assert (place(apart) / "new.txt").exists()

    os.chdir(repo.path)
    repo.git("worktree", "remove", "--force", str(place(apart)))
    assert agent(*RUN, "-c", "Back.").result["session"] == own
