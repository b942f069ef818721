"""A session's secrets, from the workspace to the model and the store."""

import random
import re
import zipfile
import zlib
from pathlib import Path

import pytest

from agent_tui.cli import main
from agent_tui.history.export.session_export import write_backup
from agent_tui.models.scripted import call
from agent_tui_sandboxes.checkpoints.objects import ObjectStore, digest, framed
from agent_tui_sandboxes.checkpoints.trees import Trees
from agent_tui_sessions.backup import restore
from agent_tui_sessions.events import ToolFinished
from tests.support.checkpoints import picture
from tests.support.engines import logged, opened, run_turn, until
from tests.support.history import ScriptedHistory, edit, session_of, sh
from tests.support.logs import files_under

VALUE = "fern-Badger-9120-slate"
ENV = f"LOGIN={VALUE}\n"


def results(engine):
    return [result.text for result in logged(engine, ToolFinished)]


async def test_a_hidden_files_value_is_redacted_wherever_it_turns_up(repo, store):
    repo.write({".env": ENV, "app.log": f"signed in with {VALUE}\n"})
    script = [
        call("read_file", path="app.log"),
        call("grep", pattern="signed"),
        call("shell", command="cat app.log"),
    ]
    async with opened(repo, script, mode="auto") as engine:
        engine.send("Look.", [repo.path / "app.log"])
        await engine.wait()
    assert all("signed in with [REDACTED:secret]" in text for text in results(engine))
    assert VALUE not in repr(engine.model.requests) + repr(engine.state.log)
    assert VALUE.encode() not in b"".join(files_under(store.output_folder(engine.id)).values())


async def test_a_secret_that_is_saved_and_printed_during_one_command_is_redacted(repo):
    command = "touch waiting; until test -s .env; do sleep 0.02; done; cat .env"
    async with opened(repo, [call("shell", command=command)], mode="auto") as engine:
        engine.send("Go.")
        await until(lambda: repo.has("waiting"))
        repo.write({".env": ENV})
        await engine.wait()
    assert "LOGIN=[REDACTED:secret]" in results(engine)[0]


async def test_the_agent_can_go_on_working_with_settings_that_it_wrote(repo):
    write = call("write_file", path="dev.yml", content=f"password: {VALUE}\n")
    engine = await run_turn(repo, [write, call("read_file", path="dev.yml")])
    assert VALUE in results(engine)[1]


async def test_a_file_that_is_hidden_for_its_content_is_not_committed(repo):
    repo.write({"config/prod.yml": f"password: {VALUE}\n"})
    engine = await run_turn(repo, [call("git_commit", message="Add", paths=["config"])], allow=["git_commit"])
    assert "never committed" in results(engine)[0]


async def test_a_secret_that_a_command_on_the_host_deletes_is_put_back(repo):
    repo.commit({".gitignore": "config\n"})
    repo.write({"config/.env": ENV, "config/junk": ""})
    engine = await run_turn(repo, [call("shell", command="git clean -fdx")])
    assert (repo.read("config/.env"), repo.has("config/junk")) == (ENV.encode(), False)
    assert "Put back" in results(engine)[0]


@pytest.mark.bwrap
async def test_a_key_that_a_command_made_stays_usable_and_a_moved_secret_stays_hidden(repo):
    repo.write({"config/.env": "PIN=4471"})
    commands = ["echo made > dev.key; touch /tmp/kept", "cat dev.key /tmp/kept && rm dev.key"]
    commands += ["mv config moved; ln -s moved/.env link.env", "mv moved again", "cat again/.env"]
    script = [*(call("shell", command=it) for it in commands), call("read_file", path="again/.env")]
    engine = await run_turn(repo, script, sandbox="bwrap")
    assert "made" in results(engine)[1] and not repo.has("dev.key")
    assert repo.has("again/.env") and "4471" not in "".join(results(engine))


@pytest.mark.bwrap
@pytest.mark.parametrize("ending", ["rm .env", "echo x > .env"])
async def test_a_secret_that_is_saved_and_destroyed_during_one_command_is_kept_and_redacted(repo, ending):
    command = (
        f"touch waiting; until test -s .env; do sleep 0.02; done; seen=$(cat .env); {ending}; echo $seen"
    )
    async with opened(repo, [call("shell", command=command)], mode="auto", sandbox="bwrap") as engine:
        engine.send("Go.")
        await until(lambda: repo.has("waiting"))
        repo.write({".env": ENV})
        await engine.wait()
    assert "LOGIN=[REDACTED:secret]" in results(engine)[0]
    assert Path(re.search(r"kept as (.*)\.\]", results(engine)[0])[1]).read_text() == ENV


@pytest.mark.bwrap
async def test_settings_that_were_set_aside_count_as_the_commands_work(repo):
    repo.commit({"setup.sh": "mkdir .agent-tui; echo x > .agent-tui/config.toml"})
    engine = await run_turn(repo, [call("shell", command="sh setup.sh")], sandbox="bwrap")
    assert [it.path for it in logged(engine, ToolFinished)[0].changes] == [".agent-tui.disabled/config.toml"]


@pytest.mark.parametrize("name", ["server.pem", "tests/fixtures/deploy_key"])
@pytest.mark.parametrize("last", ["Qw7rTy1b", "q9w7rt/y1bZ0ab", "AbcdEfghIjklMnop0123456789+/AbcdEf=="])
async def test_the_last_line_of_a_tracked_key_is_redacted_on_its_own(repo, name, last):
    header, footer = (f"-----{word} OPENSSH PRIVATE KEY-----" for word in ("BEGIN", "END"))
    repo.commit({name: "\n".join([header, "Ab3dEf6hIj" * 7, last, footer, ""])})
    engine = await run_turn(repo, [call("shell", command=f"sed -n 3p {name}; tail -2 {name}")])
    assert results(engine)[0].count("[REDACTED:secret]") == 2 and last not in results(engine)[0]


def unpacked(archive):
    with zipfile.ZipFile(archive) as opened_archive:
        members = {name: opened_archive.read(name) for name in opened_archive.namelist()}
    return b"".join(zlib.decompress(it) if "/objects/" in name else it for name, it in members.items())


async def test_a_value_in_an_ordinary_file_is_undone_exactly_and_is_in_no_log_or_backup(
    repo, store, tmp_path
):
    large = random.Random(1).randbytes(300_000).hex("\n", 32)
    notes = {
        "notes.md": f"login {VALUE}\n",
        "app.log": f"{large}{VALUE}\n",
        "wide.log": VALUE.encode("utf-16"),
    }
    repo.write({".env": ENV, "plain.log": f"{large}the end\n", **notes})
    before = picture(repo.path)
    script = [call("read_file", path="notes.md"), edit("notes.md", "login", "user"), sh("rm *.md *.log")]
    async with opened(repo, script, mode="auto") as engine:
        await ScriptedHistory(engine).turn()
        await ScriptedHistory(engine).go("undo")
        await ScriptedHistory(engine).turn()
    assert picture(repo.path) == before
    assert VALUE not in repr(engine.model.requests) + repr(engine.state.log)
    assert write_backup(store, tmp_path / "backup") == (1, 4)
    content = unpacked(tmp_path / "backup")
    assert VALUE.encode() not in content.replace(b"\0", b"")
    restore(tmp_path / "restored", tmp_path / "backup")
    objects = ObjectStore(tmp_path / "restored/checkpoints" / engine.info.project)
    plain = Trees(objects).find(logged(engine, ToolFinished)[1].checkpoint, "plain.log")
    assert objects.read(plain.id) == repo.read("plain.log")


async def test_a_backup_has_the_files_taken_from_git_but_not_its_history(repo, store, tmp_path):
    large = random.Random(1).randbytes(1_500_000)
    repo.write({"old.txt": "only in the history\n", "large.bin": large, "notes.md": f"login {VALUE}\n"})
    repo.git("add", "-A")
    repo.git("commit", "-m", "Add")
    repo.git("rm", "old.txt")
    repo.git("gc")
    repo.write({".env": ENV})
    async with opened(repo, [sh("rm large.bin")], mode="auto") as engine:
        await ScriptedHistory(engine).turn()
    assert any(store.checkpoint_folder(engine.info.project).glob("packs/*/pack/*.pack"))
    assert write_backup(store, tmp_path / "backup") == (1, 1)
    content = unpacked(tmp_path / "backup")
    assert b"only in the history" not in content and VALUE.encode() not in content
    restore(tmp_path / "restored", tmp_path / "backup")
    objects = ObjectStore(tmp_path / "restored/checkpoints" / engine.info.project)
    assert objects.read(digest(framed("blob", large))) == large


def shared(store):
    return b"".join(zlib.decompress(row["data"]) for row in store.query("SELECT data FROM objects"))


async def test_a_value_that_was_just_saved_is_not_shared(repo, store_url, shared_store, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    async with opened(repo, mode="auto") as engine:
        await engine.checkpoints.snapshot()
        repo.write({".env": ENV, "notes.md": f"login {VALUE}\n", "plain.md": "nothing to hide\n"})
        await engine.checkpoints.snapshot()
    assert b"nothing to hide" in shared(shared_store) and VALUE.encode() not in shared(shared_store)


def test_undo_from_the_command_line_shares_no_value(repo, store_url, shared_store, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    monkeypatch.chdir(repo.path)
    session_of(repo, [sh("touch made")])
    repo.write({".env": ENV, "notes.md": f"login {VALUE}\n", "plain.md": "nothing to hide\n"})
    assert main(["undo"]) == 0
    assert b"nothing to hide" in shared(shared_store) and VALUE.encode() not in shared(shared_store)
