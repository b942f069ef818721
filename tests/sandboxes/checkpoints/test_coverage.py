import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import zlib
from contextlib import closing

import pytest

from agent_tui_sandboxes.checkpoints import contents, coverage
from agent_tui_sandboxes.checkpoints.coverage import Amount
from agent_tui_sandboxes.checkpoints.garbage_collection import collect_garbage, copy_checkpoints
from agent_tui_sandboxes.checkpoints.packs import imported_pack, write_pack
from agent_tui_sandboxes.checkpoints.trees import PENDING, REBUILT, SECRET
from agent_tui_sandboxes.checkpoints.undo_plan import plan_undo_edits
from tests.support.checkpoints import listed, picture, recording, sh, stored

CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def gaps(recorder):
    return {str(path.relative_to(recorder.root)): it.why for path, it in recorder.checkpoints.gaps.items()}


@pytest.mark.parametrize(
    "command",
    [
        "git clean -ffdxq",
        "rm -rf data local.py",
        ": > data/notes; truncate -s 3 local.py",
        "printf X | dd of=data/deep/set bs=1 seek=300000 conv=notrunc",
        "mv data moved; mv local.py data",
        "chmod 700 data/deep; ln -sf nowhere data/notes",
        "rm .gitignore; echo x > data/notes",
    ],
)
async def test_ignored_data_comes_back(repo, recorder, command):
    repo.commit({".gitignore": "data\nlocal.py\n"})
    big = random.Random(1).randbytes(700_000)
    repo.write({"data/notes": "three years", "data/deep/set": big, "local.py": "DEBUG = True"})
    before = picture(repo.path)
    seen = await recorder.step(command)
    assert seen.ignored and seen.uncovered == []
    assert await recorder.undo() == {} and picture(repo.path) == before


async def test_the_users_global_ignore_file_counts(repo, recorder, tmp_path, monkeypatch):
    (tmp_path / "ignore").write_text("*.private\n")
    (tmp_path / "config").write_text(f"[core]\nexcludesFile = {tmp_path}/ignore\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    repo.write({"notes.private": "mine"})
    seen = await recorder.step("rm notes.private")
    assert (seen.changes, listed(seen.ignored)) == ([], {"notes.private": "deleted"})


async def test_a_nested_repositorys_ignored_files_come_back(repo, recorder):
    repo.write({".gitignore": "vendor/\n", "vendor/lib/a": "1", "lib/.gitignore": "b\n", "lib/b": "2"})
    sh(repo.path, "git init -q vendor/lib; git init -q lib")
    before = picture(repo.path)
    await recorder.step("rm vendor/lib/a lib/b")
    assert await recorder.undo() == {} and picture(repo.path) == before


@pytest.mark.parametrize(
    ("folder", "evidence", "is_rebuilt"),
    [
        ("build", {"pyproject.toml": "", "package.json": "{}"}, False),
        ("build", {"build/CMakeCache.txt": ""}, True),
        ("build", {"build/CMakeCache.txt": "", "build/CMakeLists.txt": ""}, False),
        ("target", {}, False),
        ("target", {"target/CACHEDIR.TAG": "my own notes"}, False),
        ("target", {"target/CACHEDIR.TAG": CACHE_TAG}, True),
        ("env", {}, False),
        ("env", {"env/pyvenv.cfg": ""}, True),
        (".next", {}, False),
        (".next", {"package.json": "{}"}, True),
        ("node_modules", {}, True),
    ],
)
async def test_a_folder_is_left_out_only_if_a_tool_has_marked_it(
    repo, recorder, folder, evidence, is_rebuilt
):
    repo.write({".gitignore": f"{folder}/\n", f"{folder}/file": "1", **evidence})
    seen = await recorder.step(f"rm -r {folder}")
    assert seen.uncovered == [f"{folder} was removed but is not covered: {REBUILT}"] * is_rebuilt
    assert await recorder.undo() == {} and repo.has(f"{folder}/file") != is_rebuilt


async def test_marking_a_folder_as_a_cache_uncovers_nothing_that_it_held(repo, recorder):
    repo.write({".gitignore": "data/\n", "data/set": "1"})
    await recorder.step(lambda: repo.write({"data/CACHEDIR.TAG": CACHE_TAG}))
    assert listed((await recorder.step("rm data/set; touch data/output")).ignored) == {"data/set": "deleted"}


async def test_editing_one_dependency_does_not_store_the_rest(repo, shadow, recorder):
    repo.write({"node_modules/a/index.js": "1", "node_modules/b/index.js": "another package"})
    await recorder.step("echo 2 > node_modules/a/index.js", include=["node_modules/a/index.js"])
    assert b"another package" not in stored(shadow)
    assert await recorder.undo() == {} and repo.read("node_modules/a/index.js") == b"1"


async def test_secret_files_are_not_stored(repo, shadow, recorder):
    repo.commit({".gitignore": "data/\n.env\n", "test.env": "TRACKED=1"})
    repo.write({".env": "A=hunter2", "data/id_rsa": "hunter2", "prod.env": "B=hunter2"})
    await recorder.step("echo C=hunter2 | tee -a .env new.env; rm test.env")
    assert await recorder.undo() == {} and repo.read("test.env") == b"TRACKED=1"
    assert b"hunter2" not in stored(shadow)
    assert {name for name, why in gaps(recorder).items() if why == SECRET} == {
        ".env",
        "data/id_rsa",
        "prod.env",
    }


async def test_a_new_repository_that_lists_a_secret_does_not_get_it_stored(repo, shadow, recorder):
    repo.write({"config/local.yaml": "db:\n  password: Vv83-kkq2Lz01p\n"})
    await recorder.step("cd config && git init -q && git add -N local.yaml")
    assert b"Vv83-kkq2Lz01p" not in stored(shadow)


async def test_undo_has_one_note_for_an_uncovered_file_and_none_if_it_came_and_went(repo, recorder):
    for command in ("echo A=1 | tee a.env b.env", "echo B=1 | tee -a a.env b.env", "rm b.env"):
        await recorder.step(command)
    repo.write({"a.env": "A=my own"})
    plan = await recorder.checkpoints.in_thread(plan_undo_edits, recorder.checkpoints, recorder.ranges)
    assert plan.uncovered == [f"a.env was created but is not covered: {SECRET}"]


async def test_a_secret_that_the_user_adds_to_the_agents_file_is_not_stored(repo, shadow, recorder):
    await recorder.step("echo KEY=changeme > .env", include=[".env"])
    repo.write({".env": "KEY=hunter2"})
    assert list(await recorder.undo()) == [".env"] and repo.read(".env") == b"KEY=hunter2"
    assert b"hunter2" not in stored(shadow)


async def test_a_log_that_others_went_on_writing_is_no_conflict_but_lost_data_is(repo, recorder):
    repo.write({".gitignore": "*.x\n", "log.x": "1\n", "data.x": "mine\n"})
    await recorder.step("echo 2 >> log.x; echo 1 > report.x; echo agent > data.x")
    sh(repo.path, "echo 3 | tee -a log.x report.x data.x")
    assert list(await recorder.undo()) == ["data.x"] and repo.read("log.x") == b"1\n2\n3\n"


async def test_versions_of_a_large_file_share_their_chunks(repo, shadow, recorder):
    text = random.Random(2).randbytes(1_500_000).hex("\n", 32)
    repo.write({"events": text})
    await recorder.step("true")
    once = len(stored(shadow))
    for _ in range(3):
        await recorder.step("echo last >> events; sed -i '1i first' events")
    assert len(stored(shadow)) < 1.5 * once
    entry = recorder.checkpoints.trees.find(recorder.ranges[-1].after, "events")
    assert entry.id == repo.git("hash-object", "events").strip()
    assert await recorder.undo() == {} and repo.read("events") == text.encode()


async def test_a_damaged_chunk_is_never_written(repo, shadow, recorder):
    repo.write({"big": random.Random(3).randbytes(600_000)})
    await recorder.step("echo agent > big")
    max(shadow.glob("objects/*/*"), key=lambda file: file.stat().st_size).write_bytes(zlib.compress(b"junk"))
    assert "damaged" in (await recorder.undo())["big"] and repo.read("big") == b"agent\n"


async def test_ignored_and_large_files_are_collected_and_copied_but_not_exported(
    repo, shadow, tmp_path, monkeypatch
):
    monkeypatch.setattr("agent_tui_sandboxes.checkpoints.scanner.MAX_SHARED_BYTES", 500_000)
    generator = random.Random(4)
    files = {"data/private-name": b"private" * 50_000, "video": b"private" * 90_000}
    repo.write({".gitignore": "data/\n", "shared": generator.randbytes(400_000), **files})
    before = picture(repo.path)
    async with recording(shadow, repo.workspace) as recorder:
        await recorder.step("rm -r data video shared")
    collect_garbage(shadow, lambda: {"one": recorder.ids})
    write_pack(shadow, recorder.ids, tmp_path / "a.pack")
    subprocess.run(["git", "index-pack", tmp_path / "a.pack"], cwd=repo.path, check=True, capture_output=True)
    copy_checkpoints(shadow, tmp_path / "copy", recorder.ids)
    with imported_pack(tmp_path / "imported", tmp_path / "a.pack", recorder.ids):
        assert b"private" not in stored(tmp_path / "imported")
    for folder, expected in (("imported", ["shared"]), ("copy", ["data", "shared", "video"])):
        async with recording(tmp_path / folder, repo.workspace) as other:
            other.ranges = recorder.ranges
            assert await other.undo() == {}
        assert [name for name in ("data", "shared", "video") if repo.has(name)] == expected
    assert picture(repo.path) == before
    collect_garbage(shadow, dict)
    assert not [*shadow.glob("objects/*/*"), *shadow.glob("chunked/*/*")]


async def test_of_a_folder_past_the_limit_the_small_parts_are_saved(repo, shadow, monkeypatch):
    monkeypatch.setattr(coverage, "EXTRA", Amount(20, 1 << 30))
    repo.write({".gitignore": "data/\n", "data/app.db": "1", **{f"data/raw/{n}": "" for n in range(30)}})
    async with recording(shadow, repo.workspace) as recorder:
        await recorder.step("rm data/app.db")
        assert gaps(recorder)["data/raw"].startswith("past the limit of 20 ignored or large files")
        assert await recorder.undo() == {} and repo.read("data/app.db") == b"1"


async def test_a_file_for_which_there_is_no_room_is_left_out_until_there_is(repo, shadow, monkeypatch):
    repo.write({".gitignore": "*.bin\n", "a.bin": bytes(900_000), "small.bin": "1"})
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: (5_000_000, 0, 1_000_000))
        async with recording(shadow, repo.workspace) as recorder:
            await recorder.step("true")
    assert gaps(recorder).keys() == {".git", "a.bin"} and gaps(recorder)["a.bin"] == contents.NO_ROOM
    async with recording(shadow, repo.workspace) as recorder:
        assert listed((await recorder.step("rm a.bin")).ignored) == {"a.bin": "deleted"}


async def test_the_bulk_is_saved_in_the_background(repo, shadow, slow_saving):
    repo.write({".gitignore": "data/\n*.log\n", **{f"data/{n}": str(n) for n in range(30)}})
    before = picture(repo.path)
    async with recording(shadow, repo.workspace, defer=True) as recorder:
        await recorder.step("seq 100000 > new.log; echo agent > README.md")
        assert gaps(recorder)["data"] == PENDING
        await recorder.step("echo agent > data/1", include=["data/1"])
        slow_saving.set()
        await recorder.checkpoints.saved()
        collect_garbage(shadow, lambda: {"one": recorder.ids})
        seen = await recorder.step("rm -r data")
        assert (len(seen.ignored), listed(seen.changes), seen.uncovered) == (29, {"data/1": "deleted"}, [])
        assert await recorder.undo() == {} and picture(repo.path) == before


async def test_the_first_checkpoint_after_a_crash_defers_nothing(repo, shadow, slow_saving):
    repo.write({".gitignore": "data/\n", **{f"data/{n}": str(n) for n in range(30)}})
    (shadow / "live").mkdir(parents=True)
    (shadow / "live" / "one-dead").touch()
    async with recording(shadow, repo.workspace, defer=True) as recorder:
        await recorder.step("true")
        assert "data" not in gaps(recorder)


def connect(repo):
    database = sqlite3.connect(repo.path / "app.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; CREATE TABLE IF NOT EXISTS t (x)"
    )
    return closing(database)


HOLDER = """
import sqlite3, sys
database = sqlite3.connect("app.db", isolation_level=None)
for line in sys.stdin:
    print(database.execute(line).fetchall(), flush=True)
"""


@pytest.fixture
def app(repo):
    """Another process, which keeps the database open."""
    repo.write({".gitignore": "app.db*\n"})
    with connect(repo):
        pass
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=repo.path, **pipes) as process:

        def execute(statement):
            print(statement, file=process.stdin, flush=True)
            return process.stdout.readline()

        process.execute = execute
        yield process
        process.kill()


def rows(repo):
    with connect(repo) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [x for (x,) in database.execute("SELECT x FROM t")]


async def test_a_live_database_comes_back_with_what_only_its_journal_held(repo, recorder, app):
    app.execute("INSERT INTO t VALUES (1)")
    await recorder.step("rm app.db*")
    assert await recorder.undo() == {} and rows(repo) == [1]


async def test_a_database_is_not_replaced_under_a_program_that_has_it_open(repo, recorder, app):
    app.execute("INSERT INTO t VALUES (1)")
    await recorder.step(lambda: app.execute("DELETE FROM t"))
    assert "has this database open" in (await recorder.undo())["app.db-wal"]
    app.kill()
    app.wait()
    assert await recorder.undo() == {} and rows(repo) == [1]


async def test_an_old_database_is_not_put_under_a_newer_journal(repo, recorder, app):
    def insert():
        with connect(repo) as database:
            database.execute("INSERT INTO t VALUES (1)")

    await recorder.step(insert)
    app.execute("INSERT INTO t VALUES (2)")
    app.kill()
    app.wait()
    assert "only fit together" in (await recorder.undo())["app.db"] and rows(repo) == [1, 2]


async def test_a_database_that_changes_while_it_is_copied_is_copied_again(repo, recorder, app, monkeypatch):
    app.execute("INSERT INTO t VALUES (zeroblob(500000))")
    app.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    read, writes = contents._read, threading.Semaphore(1)

    def read_and_write(file, size):
        data = read(file, size)
        if size > 400_000 and writes.acquire(blocking=False):
            app.execute("UPDATE t SET x = 7")
            app.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return data

    monkeypatch.setattr(contents, "_read", read_and_write)
    await recorder.step("rm app.db*")
    assert await recorder.undo() == {} and rows(repo) == [7]
