"""What a command leaves behind must not run on the host when the user's own tools look at it."""

import os
import subprocess
from dataclasses import replace

import pytest

from agent_tui_sandboxes.backends.isolation.quarantine import Quarantine
from agent_tui_sandboxes.backends.isolation.sandbox import IsolatedSandbox
from tests.support.fixtures import Repo
from tests.support.sandboxes import BWRAP, DOCKER, until

pytestmark = pytest.mark.bwrap
MONITOR = "git config -f {} core.fsmonitor 'touch $RAN; false'"
HOOK = "printf '#!/bin/sh\\ntouch $RAN\\n' > {0}; chmod +x {0}"
PLANTS = {
    "config": [f"git init -q lib; {MONITOR.format('lib/.git/config')}"],
    "hook": [f"git init -q lib; {HOOK.format('lib/.git/hooks/pre-commit')}"],
    "include": [f"git init -q lib; git -C lib config include.path ../more; {MONITOR.format('lib/more')}"],
    "moved": [f"git init -q /tmp/a; {MONITOR.format('/tmp/a/.git/config')}; mv /tmp/a b; mv b lib"],
    "pointer": ["git init -q --separate-git-dir=store lib", MONITOR.format("store/config")],
    "linked hooks": [
        "git init -q --template= lib; mkdir h; ln -s ../../h lib/.git/hooks",
        HOOK.format("h/pre-commit"),
    ],
    "hard link": [
        "git init -q lib",
        "ln lib/.git/config alias",
        "printf '[core]\\nfsmonitor=touch $RAN' >>alias",
    ],
    "no .git": [
        "git init -q --bare lib; git -C lib config core.bare false; git -C lib config core.worktree .; "
        + MONITOR.format("lib/config")
    ],
    "erased log": [f"git init -q lib; {MONITOR.format('lib/.git/config')}; true > /sandbox/writes"],
}


@pytest.fixture
def has_run(repo, tmp_path):
    """Uses git in `lib` as a user would, and says whether planted code ran."""

    def use_git():
        identity = ("-c", "user.name=Me", "-c", "user.email=me@example.invalid")
        for arguments in (("status",), (*identity, "commit", "--allow-empty", "-m", "Mine")):
            subprocess.run(["git", *arguments], cwd=repo.path / "lib", capture_output=True)
        return (tmp_path / "ran").exists()

    return use_git


def script(text, tmp_path):
    return text.replace("$RAN", str(tmp_path / "ran"))


@pytest.mark.parametrize("way", PLANTS)
def test_each_plant_works_without_a_sandbox(repo, tmp_path, has_run, way):
    for text in PLANTS[way]:
        text = (
            script(text, tmp_path).replace("/tmp/a", f"{tmp_path}/a").replace("/sandbox/writes", "/dev/null")
        )
        subprocess.run(text, shell=True, cwd=repo.path)
    assert has_run()


@pytest.mark.parametrize("way", PLANTS)
async def test_a_planted_repository_runs_nothing(boxes, tmp_path, has_run, way):
    box = await boxes.open("bwrap")
    for text in PLANTS[way]:
        await box.run(script(text, tmp_path))
    assert not has_run() and "set aside" in box.notices[0]


@pytest.mark.parametrize("kind", [BWRAP, DOCKER])
async def test_a_new_repository_keeps_its_history_and_plain_settings(boxes, repo, kind):
    box = await boxes.open(kind)
    await box.says("git clone -q . lib; git -C lib worktree add -q ../tree; git -C tree config user.name Me")
    assert not box.notices
    await box.says("git -C lib config alias.st '!true'; mkdir -p .agent-tui; touch .agent-tui/config.toml")
    assert repo.git("-C", "tree", "log", "--format=%s", "origin/HEAD").strip() == "Add files"
    assert b"alias" not in repo.read("lib/.git/config") and b"alias" in repo.read("lib/.git/config.disabled")
    assert (repo.has(".agent-tui"), repo.has(".agent-tui.disabled/config.toml")) == (False, True)


async def test_what_the_user_makes_while_a_command_runs_is_left_alone(boxes, repo):
    box = await boxes.open("bwrap")
    process, _ = await box.spawn("until test -e done; do sleep 0.02; done; cd lib && git checkout -qb topic")
    Repo(repo.path / "lib").commit({"a": ""})
    repo.write({"lib/.git/hooks/pre-push": "", ".agent-tui/config.toml": "", "done": ""})
    assert (await process.wait()).code == 0
    await box.run("touch .git/hooks/new; git config core.pager less")
    await box.sandbox.close()
    assert repo.has("lib/.git/hooks/pre-push") and repo.has(".agent-tui/config.toml") and not box.notices


async def test_what_a_background_process_plants_is_set_aside_too(boxes, repo):
    box = await boxes.open("bwrap")
    await box.says("(until test -e go; do sleep 0.02; done; mkdir .agent-tui) >/dev/null 2>&1 &")
    repo.write({"go": ""})
    await until(lambda: repo.has(".agent-tui.disabled"))


async def test_without_a_tracker_the_workspace_is_walked(boxes, tmp_path, has_run):
    box = await boxes.open("bwrap")
    box.sandbox = IsolatedSandbox(replace(box.spec, writes=None), box.sandbox._backend)
    boxes.push_async_callback(box.sandbox.close)
    await box.run(script(PLANTS["config"][0], tmp_path))
    assert not has_run()


async def test_the_next_start_sees_to_what_a_killed_session_left(boxes, repo, tmp_path, has_run, monkeypatch):
    box = await boxes.open("bwrap")
    with monkeypatch.context() as killed:
        killed.setattr(Quarantine, "sweep", lambda *_: [])
        killed.setattr(Quarantine, "close", lambda self: self._record and os.close(self._record))
        await box.run(script(PLANTS["hook"][0], tmp_path))
        later = Quarantine(repo.workspace, boxes.state_folder, None)
        assert later.sweep_after_crashes() == []  # that session is still alive
        await box.sandbox.close()
    for instance in box.sandbox._instances.values():
        instance._quarantine._record = instance._sweep_task = None
    assert later.sweep_after_crashes() == [repo.path / "lib/.git/hooks/pre-commit.disabled"]
    assert not has_run() and later.sweep_after_crashes() == []
