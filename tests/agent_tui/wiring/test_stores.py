"""The product on a shared store. A second machine is an empty data folder and a fresh clone."""

import json
import zipfile
import zlib
from contextlib import closing
from urllib.parse import quote

import pytest

from agent_tui.history.checkpoint_storage import delete_sessions, restore_last_checkpoint
from agent_tui.models.scripted import call, say
from agent_tui.util import extras
from agent_tui.wiring.stores import chosen_store
from tests.support.checkpoints import picture
from tests.support.command_line import LOCAL, MODEL
from tests.support.engines import opened, run_turn
from tests.support.logs import files_under
from tests.support.postgres import PASSWORD

RUN = (*MODEL, *LOCAL)
KEY = "k3y-0f-the-pr0vider"


@pytest.fixture
def store(shared_store, store_url, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    monkeypatch.setenv("AGENT_TUI_EMBEDDER", "lexical")
    return shared_store


@pytest.fixture
def change_machine(tmp_path_factory, monkeypatch):
    return lambda: monkeypatch.setenv("AGENT_TUI_HOME", str(tmp_path_factory.mktemp("machine")))


def objects_in(store):
    return b"".join(zlib.decompress(row["data"]) for row in store.query("SELECT data FROM objects"))


async def test_another_machine_goes_on_from_the_last_checkpoint(repo, store, change_machine, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    repo.commit({".gitignore": "build/\n", "old.txt": "old"})
    repo.write({".env": "HUSH=hush", "copy.txt": "HUSH=hush", "notes.txt": f"key {KEY}"})
    command = (
        "mkdir -p a/b; echo x > a/b/run; chmod 750 a/b/run; ln -s a link; rm old.txt; echo said $((6*7))"
    )
    steps = [call("shell", command=command), call("write_file", path="build/kept.txt", content="ignored")]
    first = await run_turn(repo, steps)
    before = picture(repo.path)
    assert b"hush" not in objects_in(store) and KEY.encode() not in objects_in(store)

    change_machine()
    repo.git("clean", "-qfdx")
    repo.git("checkout", "-q", ".")
    repo.write({"stray.txt": "of no session"})
    with closing(chosen_store()) as there:
        missed = await restore_last_checkpoint(there, first.id, repo.workspace)
    assert missed == [".env", "copy.txt", "notes.txt"]
    assert picture(repo.path) == {path: it for path, it in before.items() if path.decode() not in missed}

    steps = [call("command_output", step=1), call("shell", command="echo more >> build/kept.txt")]
    second = await run_turn(repo, steps, session=first.id)
    assert "said 42" in second.state.steps[3].finished.text
    assert [change.path for change in second.state.steps[4].finished.changes] == ["build/kept.txt"]


async def test_deleting_a_session_takes_only_its_own_files_out_of_the_database(repo, store):
    kept = await run_turn(repo, [call("shell", command="echo kept$((6*7)) > a.txt")])
    doomed = await run_turn(repo, [call("shell", command="echo doomed$((6*7)) | tee b.txt")])
    assert b"doomed42" in objects_in(store) and store.query("SELECT 1 FROM outputs")
    delete_sessions(store, [store.find(doomed.id)])
    assert b"kept42" in objects_in(store) and b"doomed42" not in objects_in(store)
    assert (store.query("SELECT 1 FROM outputs"), [it.id for it in store.sessions()]) == ([], [kept.id])


def test_the_commands_work_on_a_session_of_another_machine(agent, repo, store, change_machine, tmp_path):
    def elsewhere(*arguments, **more):
        change_machine()
        run = agent(*arguments, **more)
        assert run.code == 0, run.err
        return run.out

    edit = call("shell", command="echo zebra$((6*7)) | tee made.txt")
    elsewhere("-p", "Make it", *RUN, replies=[edit, say("Made.")])
    (info,) = store.sessions()
    assert info.id in elsewhere("sessions", "search", "zebra42")
    assert json.loads(elsewhere("why", "made.txt:1", "--json"))["step"] == 1
    elsewhere("undo")
    assert not repo.has("made.txt")
    elsewhere("redo")
    assert repo.read("made.txt") == b"zebra42\n"
    fork = elsewhere("fork", info.id).strip()
    elsewhere("sessions", "delete", info.id)
    elsewhere("sessions", "export", fork, str(tmp_path / "fork.zip"))
    assert zipfile.ZipFile(tmp_path / "fork.zip").read("output/1/0.log") == b"zebra42\n"
    elsewhere("memory", "add", "Deploy on Fridays.")
    assert "Fridays" in elsewhere("memory", "search", "deploy")


def test_a_session_moves_from_sqlite_to_postgres_and_back(
    agent, repo, store_url, change_machine, monkeypatch
):
    agent("-p", "Make it", *RUN, replies=[call("shell", command="echo made | tee made.txt")])
    session = json.loads(agent("sessions", "list", "--json").out)[0]["id"]
    logs = []
    for target in (store_url, "sqlite"):
        file = repo.path.with_name(f"{len(logs)}.zip")
        assert agent("sessions", "export", session, str(file)).code == 0
        logs.append({name: data for name, data in members(file).items() if name != "manifest.json"})
        change_machine()
        monkeypatch.setenv("AGENT_TUI_STORE", target)
        assert agent("sessions", "import", str(file)).code == 0
        if target != "sqlite":
            change_machine()
    assert logs[0].keys() == logs[1].keys() >= {"output/1/0.log"}
    (repo.path / "made.txt").unlink()
    assert agent("sessions", "apply", session).code == 0
    assert repo.read("made.txt") == b"made\n"


def members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_backup_and_restore_point_to_the_servers_own_tools(agent, store, tmp_path):
    for action in ("backup", "restore"):
        run = agent("sessions", action, str(tmp_path / "store.zip"))
        assert run.code == 2 and "pg_dump" in run.err


@pytest.mark.parametrize("given_by", ["variable", "file"])
def test_the_password_is_shown_nowhere(agent, repo, store_url, home, monkeypatch, given_by):
    monkeypatch.setattr("agent_tui_sandboxes.secrets.redaction._guarded", set())
    if given_by == "variable":
        monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    else:
        (home / "config.toml").write_text(f'store = "{store_url}"')
    repo.write({"leak.txt": f"{PASSWORD} and {quote(PASSWORD, safe='')}"})
    replies = [call("shell", command="cat leak.txt; echo store=$AGENT_TUI_STORE.")]
    run = agent("-p", "Look", *RUN, "--debug", replies=replies)
    assert "store=." in str(run.requests)
    shown = [str(run), agent("config").out, agent("config", "--json").out]
    assert "postgresql://boss:***@" in shown[1]
    shown += [str(data) for data in files_under(home / "logs").values()]
    with closing(chosen_store()) as store:
        shown += [str(store.query("SELECT * FROM events")), str(objects_in(store))]
    assert [text for text in shown if "Tr0ub4dor" in text] == []


def test_a_wrong_choice_of_store_is_explained_without_its_password(agent, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_STORE", "mysql://me:Tr0ub4dor@host/db")
    assert "no store 'mysql://me:***@host/db'" in agent("sessions", "list").err
    monkeypatch.setenv("AGENT_TUI_STORE", "postgresql:///db")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    assert "agent-tui[postgres]" in agent("sessions", "list").err


async def test_an_outage_stops_the_turn_and_the_same_process_goes_on_after_it(repo, store, postgres):
    def stop_the_server(request):
        postgres.stop()
        return call("shell", command="echo once >> count.txt")

    async with opened(repo, [stop_the_server], mode="auto") as engine:
        engine.send("Go")
        try:
            assert await engine.wait() == "failed"
        finally:
            postgres.start()
        assert "agent-tui -c" in engine.error and not repo.has("count.txt")
        engine.carry_on()
        await engine.wait()
    assert store.find(engine.id).status == "done"
