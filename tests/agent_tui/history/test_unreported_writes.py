"""Nothing is lost where the file watcher misses writes (macOS), or where there is none (network drives)."""

import os
import time
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from agent_tui.models.scripted import call
from agent_tui_sandboxes.checkpoints import contents
from agent_tui_sandboxes.checkpoints.contents import ContentCache
from agent_tui_sandboxes.checkpoints.scanner import Scanner
from agent_tui_sandboxes.files.watcher.watchfiles_client import WatchfilesWatcher
from tests.support.checkpoints import listed
from tests.support.engines import opened
from tests.support.history import Gate, ScriptedHistory, edit, sh
from tests.support.sandboxes import BWRAP
from tests.support.watchers import use_watcher


@asynccontextmanager
async def session(repo, monkeypatch, watcher, sandbox):
    """With watchfiles, no write raises an event, as on a Mac while the file is open."""
    repo.write({"notes/draft": "one\n", "a": "a\n"})
    use_watcher(monkeypatch, watcher)
    monkeypatch.setattr(WatchfilesWatcher, "_reported", lambda _: [])
    monkeypatch.setattr(contents, "is_racy", lambda _: False)
    async with opened(repo, mode="auto", sandbox=sandbox) as engine:
        history = ScriptedHistory(engine)
        await history.turn(sh("true"), call("read_file", path="a"))
        time.sleep(0.02)  # past the tick of the files' times
        yield history


@pytest.mark.parametrize("sandbox", ["local", BWRAP])
@pytest.mark.parametrize("watcher", ["watchfiles", None])
async def test_undo_brings_back_what_was_written_to_an_open_file(repo, monkeypatch, watcher, sandbox):
    text = b"one\n" + os.urandom(5_000_000)  # more than the write tracker copies
    async with session(repo, monkeypatch, watcher, sandbox) as history:

        def write_then_destroy(_):
            (repo.path / "notes/draft").write_bytes(text)
            return edit("a", "a", "b")

        await history.turn(write_then_destroy, sh("echo gone > notes/draft"))
        assert listed(history.last_result.changes) == {"notes/draft": "modified"}
        await history.go("undo")
    assert repo.read("notes/draft") == text


@pytest.mark.parametrize("watcher", ["watchfiles", None])
async def test_undo_keeps_what_was_written_to_an_open_file_since(repo, monkeypatch, watcher):
    async with session(repo, monkeypatch, watcher, "local") as history:
        await history.turn(sh("seq 9 >> notes/draft"))
        repo.write({"notes/draft": b"mine\n" + repo.read("notes/draft").replace(b"9", b"nine")})
        plan = await history.plan_undo()
        await history.apply(plan)
    assert repo.read("notes/draft").startswith(b"mine\n")


@pytest.mark.parametrize("sandbox", [BWRAP])
@pytest.mark.parametrize(("step", "changes"), [(sh("cat a"), {}), (edit("a", "a", "b"), {"a": "modified"})])
async def test_with_no_watcher_a_step_whose_writes_are_known_scans_once(
    repo, monkeypatch, sandbox, step, changes
):
    async with session(repo, monkeypatch, None, sandbox) as history:
        with patch.object(Scanner, "_scan_roots", autospec=True, side_effect=Scanner._scan_roots) as scans:
            await history.turn(step)
        assert listed(history.last_result.changes) == changes
    # The turn's start, before the step, after it, and the turn's end.
    assert [it.args[1] is None for it in scans.call_args_list] == [True, True, False, True]


@pytest.mark.parametrize("sandbox", [BWRAP])
@pytest.mark.parametrize(
    ("command", "changes", "passes"),
    [
        ("grep a a | head", {}, 0),
        ("echo b > a", {"a": "modified"}, 1),
        ("mv notes kept; echo 2 > kept/draft", {"notes/draft": "deleted", "kept/draft": "added"}, 1),
    ],
)
async def test_on_a_mac_every_file_is_compared_only_before_a_command_that_may_write(
    repo, monkeypatch, sandbox, command, changes, passes
):
    async with session(repo, monkeypatch, "watchfiles", sandbox) as history:
        real = ContentCache.changed_paths
        with patch.object(ContentCache, "changed_paths", autospec=True, side_effect=real) as compared:
            await history.turn(sh(command))
        assert listed(history.last_result.changes) == changes
    assert compared.call_count == passes + 2  # and at the turn's start and end


@pytest.mark.parametrize("sandbox", [BWRAP])
async def test_on_a_mac_a_reading_command_does_not_hide_an_open_files_content_from_the_next(
    repo, monkeypatch, sandbox
):
    text = os.urandom(5_000_000)  # more than the write tracker copies
    async with session(repo, monkeypatch, "watchfiles", sandbox) as history:

        def write_then_read(_):
            (repo.path / "notes/draft").write_bytes(text)
            return sh("ls notes")

        await history.turn(write_then_read, sh("rm -r notes"))
        await history.go("undo")
    assert repo.read("notes/draft") == text


@pytest.mark.parametrize("sandbox", [BWRAP])
async def test_with_no_watcher_what_the_user_saves_during_a_command_is_in_the_next_checkpoint(
    repo, monkeypatch, sandbox
):
    async with session(repo, monkeypatch, None, sandbox) as history:
        gate = Gate(history.engine)
        history.send(sh(gate.shell), sh("rm notes/draft"))
        await gate.reached()
        repo.write({"notes/draft": "mine\n"})
        gate.open()
        await history.engine.wait()
        await history.go("undo")
    assert repo.read("notes/draft") == b"mine\n"
