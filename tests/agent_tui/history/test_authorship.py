"""Undo takes back what the agent wrote, and nothing that anyone else did."""

import os
import sys

import pytest

from agent_tui.core.changes import recorder
from agent_tui.history.checkpoint_storage import delete_sessions, drop_unused_checkpoints
from agent_tui.history.export.bundle import import_session
from agent_tui.history.export.session_export import export_session
from agent_tui.models.scripted import call
from agent_tui_sandboxes.checkpoints import contents
from agent_tui_sandboxes.checkpoints.tracking import tracker
from agent_tui_sessions.events import FilesWritten
from tests.support.checkpoints import listed, picture
from tests.support.engines import logged, opened, run_turn, until
from tests.support.history import Gate, ScriptedHistory, edit, sh
from tests.support.processes import is_alive
from tests.support.sandboxes import BWRAP, DOCKER

LINES = "".join(f"line {number}\n" for number in range(20))
PYTHON = os.path.realpath(sys.executable)
WAYS_TO_WRITE = [
    "echo more >> a; echo new > 'with space\nand line'; printf x > $'\\xff'",
    "sed -i s/line/row/ a; chmod 755 a; truncate -s 5 d/b",
    "mkdir -p x/y; mv d x/y/; ln -s x/y/d short; echo through >> short/b",
    "ln -s made dangling; echo x > dangling",
    "cp -a x copy; touch -d yesterday copy/y/d/b; tar c x | tar x -C copy",
    "ln a hard; sleep .01",
    "echo both >> hard",
    "cd x/y/d/..; echo x > ../../up; exec 7<. ; echo x > /dev/fd/7/by-descriptor; cd ../..",
    f"{PYTHON} -c \"import mmap,os; f=os.open('a',os.O_RDWR); m=mmap.mmap(f,0); os.closerange(3,9); "
    "import time; time.sleep(.05); m[:1]=b'#'; m.flush()\"",
    "exec 3>slow; sleep .05; mv slow moved; sleep .05; echo late >&3",
    "for n in $(seq 30); do (sleep .0$((n % 4)); echo $n) > job$n & done; wait",
    "rm -rf x copy short job*; mkdir a.d; rm a; mv a.d a",
]


@pytest.fixture(params=["perl", "python"])
def language(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(tracker, "_START", tracker._START.replace("if perl", "if no-perl"))


@pytest.fixture
def no_pauses(monkeypatch):
    """As if everything happened too quickly for a checkpoint in between."""
    monkeypatch.setattr(recorder, "_TICK_SECONDS", 600)


@pytest.fixture
async def history(repo, request):
    repo.write({"a": LINES, "d/b": LINES})
    async with opened(repo, mode="auto", sandbox=getattr(request, "param", "bwrap")) as engine:
        yield ScriptedHistory(engine)


def on(*kinds):
    return pytest.mark.parametrize("history", kinds, indirect=True)


async def interrupted(history, first, action, then=":"):
    """One command, in the middle of which the user acts."""
    gate = Gate(history.engine)
    history.send(sh(f"{first}; {gate.shell}; {then}"))
    await gate.reached()
    action()
    gate.open()
    assert await history.engine.wait() == "done"


@on(BWRAP, DOCKER)
async def test_every_way_of_writing_is_known_to_be_the_agents(language, repo, history):
    before = picture(repo.path)
    for command in WAYS_TO_WRITE:
        await history.turn(sh(f"set -e; {command}"))
        result = history.last_result
        assert result.details["exit_code"] == 0, result.text
        assert result.changes and not result.authorship.left, command
    await history.go("rewind", 0)
    assert picture(repo.path) == before


@on(BWRAP)
async def test_a_commands_writes_are_undone_even_if_the_watcher_misses_them(repo, history, monkeypatch):
    before = picture(repo.path)
    await history.turn(sh("true"))
    with monkeypatch.context() as deaf:
        deaf.setattr("agent_tui_sandboxes.files.watcher.inotify.InotifyWatcher.drain", lambda _: {})
        await history.turn(sh("echo more >> a; mv d e; mkdir x; echo new > x/y"))
    assert set(listed(history.last_result.changes)) >= {"a", "x/y"}
    await history.go("undo")
    assert picture(repo.path) == before


@on(BWRAP, DOCKER)
async def test_what_the_user_does_during_a_command_is_neither_reported_nor_undone(
    language, no_pauses, repo, history
):
    def work():
        repo.write({"essay": "mine\n", "README.md": "mine\n", "new/note": "mine\n"})
        (repo.path / "d/b").unlink()

    await interrupted(history, "echo more >> a; mkdir new; cat README.md; rm -f essay; : >> README.md", work)
    result = history.last_result
    assert listed(result.changes) == {"a": "modified"} and "mine" not in result.diff
    assert result.text.endswith("[Files changed: a (+1 -0).]")
    mine = picture(repo.path)
    plan = await history.plan_undo()
    assert not plan.unsure and "essay was changed by someone else meanwhile, and that stays" in plan.left
    await history.apply(plan)
    assert picture(repo.path) == mine | {b"a": (mine[b"a"][0], LINES.encode())}
    await history.go("redo")
    assert picture(repo.path) == mine


@on(BWRAP)
async def test_a_file_too_large_to_copy_cannot_be_removed_before_it_is_saved(
    language, no_pauses, repo, history
):
    video = b"frame" * 1_000_000
    tidy = "mv video gone; rm video; head -c 5M /dev/zero > own; rm own"
    await interrupted(history, ":", lambda: (repo.path / "video").write_bytes(video), tidy)
    assert history.last_result.text.count("busy") == 2 and not repo.has("own")
    await history.turn(sh("rm video"))
    assert not repo.has("video")
    await history.go("undo")
    assert (repo.path / "video").read_bytes() == video


async def checkpointed_during(history, action, then):
    """One command, which goes on once what the user did in the middle of it has been checkpointed."""
    gate, recorder = Gate(history.engine), history.engine.parts.tool_env.recorder
    history.send(sh(f"{gate.shell}; {then}"))
    await gate.reached()
    last = recorder._attribution.last.checkpoint
    async with recorder._lock:
        action()
    await until(lambda: recorder._attribution.last.checkpoint != last and not recorder._lock.locked())
    gate.open()
    assert await history.engine.wait() == "done"


@on(BWRAP, DOCKER)
async def test_what_the_user_moves_in_or_saves_during_a_command_is_checkpointed(repo, history, tmp_path):
    video = b"frame" * 1_000_000
    (tmp_path / "download").mkdir()
    (tmp_path / "download/video").write_bytes(video)

    def save():
        (tmp_path / "download").rename(repo.path / "download")
        repo.write({"clip": video})

    await checkpointed_during(history, save, "rm -r download; echo x > clip")
    assert listed(history.last_result.changes) == {"download/video": "deleted", "clip": "modified"}
    await history.go("undo")
    assert (repo.read("download/video"), repo.read("clip")) == (video, video)


@on(BWRAP)
async def test_a_file_that_a_checkpoint_during_a_command_left_out_cannot_be_removed(
    language, repo, history, monkeypatch
):
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", 4_500_000)
    await checkpointed_during(history, lambda: repo.write({"video": b"frame" * 1_000_000}), "rm video")
    assert "busy" in history.last_result.text and repo.has("video")


@on(BWRAP, DOCKER)
async def test_a_large_file_saved_between_steps_can_be_moved_and_removed(language, repo, history):
    await history.turn(sh("true"))
    video = b"frame" * 1_000_000
    repo.write({"video": video, "clip": video})
    await history.turn(sh("rm video && mv clip moved"))
    assert listed(history.last_result.changes).keys() == {"video", "clip", "moved"}
    await history.go("undo")
    assert (repo.read("video"), repo.read("clip"), repo.has("moved")) == (video, video, False)


@on(BWRAP)
async def test_what_the_user_saved_just_before_a_command_destroyed_it_comes_back(
    language, no_pauses, repo, history
):
    saved = {"a": b"saved\n", "d/b": b"saved too\n", "essay": b"in no checkpoint\n"}
    await interrupted(history, ":", lambda: repo.write(saved), "echo spoilt > a; mv d e; rm essay")
    assert "-saved" in history.last_result.diff and "line" not in history.last_result.diff
    await history.go("undo")
    assert {name: repo.read(name) for name in saved} == saved and not repo.has("e")


@on(BWRAP)
async def test_what_a_tool_rebuilds_is_not_brought_back_that_way(no_pauses, repo, history):
    repo.write({".gitignore": "out/\n", "out/CMakeCache.txt": ""})
    await interrupted(history, ":", lambda: repo.write({"out/main.o": "built"}), "rm -r out; touch new")
    assert listed((await history.go("undo")).changes) == {"new": "deleted"}


@on(BWRAP)
async def test_a_secret_that_a_command_destroys_does_not_reach_the_store(no_pauses, repo, history):
    await interrupted(history, ":", lambda: repo.write({".env": "TOKEN=hunter2\n"}), "rm .env; touch new")
    assert listed(history.last_result.changes) == {"new": "added"}


@on(BWRAP)
async def test_a_save_on_top_of_a_commands_change_is_merged_once_the_command_has_paused(repo, history):
    gate, log = Gate(history.engine), history.engine.parts.tool_env.recorder.log
    history.send(sh(f"sed -i 's/line 1$/agent/' a; {gate.shell}"))
    await gate.reached()
    last = log.since
    await until(lambda: log.since > last)
    async with history.engine.parts.tool_env.recorder._lock:
        repo.write({"a": repo.read("a") + b"mine\n"})
    gate.open()
    await history.engine.wait()
    assert "+agent" in history.last_result.diff and "mine" not in history.last_result.diff
    await history.go("undo")
    assert repo.read("a").decode() == LINES + "mine\n"


@on(BWRAP)
async def test_a_save_right_on_top_of_a_commands_change_stays_whole(language, no_pauses, repo, history):
    await interrupted(history, "echo agent >> a; touch new", lambda: repo.write({"a": "mine\n"}))
    plan = await history.plan_undo()
    await history.apply(plan)
    assert (repo.read("a"), repo.has("new")) == (b"mine\n", False)
    assert plan.left[0].startswith("a was saved by someone else right after the agent changed it")


@on(BWRAP)
async def test_another_sessions_work_in_the_same_folder_stays(repo, history):
    gate = Gate(history.engine)
    history.send(sh(f"touch ours; {gate.shell}"))
    await gate.reached()
    await run_turn(
        repo, [sh("touch by-command"), call("write_file", path="by-tool", content="")], sandbox="bwrap"
    )
    gate.open()
    await history.engine.wait()
    await history.go("undo")
    assert [repo.has(name) for name in ("ours", "by-command", "by-tool")] == [False, True, True]


@on(BWRAP, DOCKER)
async def test_a_background_commands_writes_go_with_their_turn_and_the_command_is_stopped(repo, history):
    gate = Gate(history.engine)
    await history.turn(
        sh(f"exec >job.log; {gate.shell}; echo spoilt > a; echo ended; sleep 60", background=True)
    )
    await gate.reached()
    gate.open()
    await until(lambda: repo.read("job.log"))
    repo.write({"essay": "mine"})
    told = await history.turn(sh("touch second"))
    assert any("relying on them: a, essay, job.log" in message.text for message in told)
    assert listed(logged(history.engine, FilesWritten)[-1].changes).keys() == {"a", "job.log"}
    await history.go("undo")
    assert repo.read("a") == b"spoilt\n" and not history.engine.parts.tool_env.shell.job(1).has_ended
    await history.go("undo")
    assert (repo.read("a").decode(), repo.has("job.log"), repo.has("essay")) == (LINES, False, True)
    assert history.engine.parts.tool_env.shell.job(1).has_ended


@on(BWRAP, DOCKER, "local")
@pytest.mark.parametrize("background", [False, True])
async def test_undo_stops_a_child_that_its_command_left_running(repo, history, background):
    await history.turn(sh("sleep 60 & echo $! > earlier"))
    command = "nohup sleep 60 >/dev/null 2>&1 & echo $! > later"
    await history.turn(sh(command, background=background), sh("true"))
    earlier, later = (int(repo.read(name)) for name in ("earlier", "later"))
    plan = await history.plan_undo()
    await history.apply(plan)
    assert plan.jobs == [2]
    if history.engine.sandbox.isolated:
        await history.turn(sh(f"kill -0 {earlier} && ! kill -0 {later}"))
        assert history.last_result.details["exit_code"] == 0
    else:
        assert is_alive(earlier) and not is_alive(later)  # the host may be slow to reap it


@on(BWRAP)
async def test_a_job_that_keeps_writing_does_not_hold_undo_up(repo, history):
    await history.turn(sh("while :; do echo x >> job.log; sleep .02; done", background=True))
    await until(lambda: repo.has("job.log"))  # or the file would be the next turn's work
    await history.turn(edit("a", "line 3\n", "three\n"))
    await history.turn(prompt="Only a question.")
    size = len(repo.read("job.log"))
    await until(lambda: len(repo.read("job.log")) > size)
    assert not (await history.go("undo")).pending and repo.read("a").decode() == LINES
    assert not (await history.go("undo")).pending and not repo.has("job.log")


@pytest.mark.bwrap
async def test_what_a_job_wrote_after_the_last_turn_is_logged_when_the_session_closes(repo):
    async with opened(repo, mode="auto", sandbox="bwrap") as engine:
        gate = Gate(engine)
        await ScriptedHistory(engine).turn(sh(f"({gate.shell}; touch late) >/dev/null 2>&1 &"))
        await gate.reached()
        gate.open()
        await until(lambda: repo.has("late"))
    assert listed(engine.state.log[-1].changes) == {"late": "added"}
    assert not list(engine.parts.tool_env.recorder.log.path.parent.iterdir())


@on(BWRAP)
async def test_commands_can_neither_end_the_tracker_nor_empty_its_log(language, repo, history):
    await history.turn(
        sh("kill -INT 1; kill -TERM 1; kill -STOP 1; kill -KILL 1; touch new; : >/sandbox/writes")
    )
    assert (
        listed(history.last_result.changes) == {"new": "added"} and not history.last_result.authorship.unsure
    )


async def assert_unsure_and_recoverable(repo, history):
    await interrupted(history, "echo more >> a", lambda: repo.write({"essay": "mine\n"}))
    restored = await history.go("undo")
    assert restored.unsure == ["a", "essay"] and not repo.has("essay")
    await history.turn(edit("a", "line 3\n", "three\n"))
    assert not (await history.plan_undo()).unsure
    await history.go("recovery", ["essay"])
    assert repo.read("essay") == b"mine\n" and b"more" not in repo.read("a")


@on("local")
async def test_without_a_sandbox_undo_names_what_it_is_unsure_of_and_that_can_be_had_back(repo, history):
    await assert_unsure_and_recoverable(repo, history)


@pytest.mark.bwrap
@pytest.mark.parametrize("lack", ["interpreter", "filter", "setting"])
async def test_the_same_holds_in_a_sandbox_where_no_tracker_can_run(repo, monkeypatch, lack):
    if lack == "interpreter":
        monkeypatch.setattr(tracker, "_START", tracker._START.replace("if ", "if false && "))
    elif lack == "filter":
        monkeypatch.setattr(tracker, "_filter", lambda: b"")
    repo.write({"a": LINES})
    profiles = {"standard": {"track_writes": lack != "setting"}}
    async with opened(repo, mode="auto", sandbox="bwrap", sandbox_profiles=profiles) as engine:
        await assert_unsure_and_recoverable(repo, ScriptedHistory(engine))


@on("local")
async def test_what_changes_while_an_unwatched_job_runs_stays_and_is_named(repo, history):
    await history.turn(sh("touch new; sleep 60", background=True))
    repo.write({"essay": "mine"})
    plan = await history.plan_undo()
    await history.apply(plan)
    assert repo.has("essay") and not repo.has("new")
    assert plan.left == ["essay was changed by you or by a command that could not be watched, and that stays"]


@pytest.mark.bwrap
async def test_a_save_while_the_linter_looks_at_an_edit_is_the_users(repo):
    repo.write({"a": LINES})
    wait = "for _ in $(seq 3000); do grep -q mine {path} && break; sleep .01; done"
    async with opened(repo, mode="auto", sandbox="bwrap", lint=wait) as engine:
        history, steps = ScriptedHistory(engine), engine.parts.tool_env.recorder._steps
        history.send(edit("a", "line 3\n", "three\n"))
        await until(lambda: steps and steps[0].is_sealed)
        repo.write({"a": repo.read("a") + b"mine\n"})
        await engine.wait()
        await history.go("undo")
    assert repo.read("a").decode() == LINES + "mine\n"


@on(BWRAP)
async def test_a_session_with_others_edits_in_it_survives_an_export_and_a_collection(
    repo, history, store, tmp_path
):
    await interrupted(history, "echo more >> a", lambda: repo.write({"essay": "mine\n"}))
    await history.engine.close()
    info = store.find(history.engine.id)
    export_session(store, info, tmp_path / "session.zip")
    delete_sessions(store, [info])
    imported, _ = import_session(store, repo.workspace, tmp_path / "session.zip")
    drop_unused_checkpoints(store, imported.project)
    async with opened(repo, session=imported.id) as engine:
        await ScriptedHistory(engine).go("undo")
    assert repo.read("a").decode() == LINES and repo.has("essay")


@on(BWRAP)
async def test_a_database_and_other_ignored_files_are_restored_around_the_users_edits(repo, history):
    repo.write({".gitignore": "data/\n", "data/app.db": "rows", "data/app.db-wal": "old", "data/mine": "1"})
    await interrupted(history, "echo new > data/app.db-wal", lambda: repo.write({"data/mine": "2"}))
    assert not history.last_result.changes and not (await history.go("undo")).conflicts
    assert (repo.read("data/app.db-wal"), repo.read("data/mine")) == (b"old", b"2")
