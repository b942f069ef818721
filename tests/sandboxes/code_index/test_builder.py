import asyncio
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from agent_tui_sandboxes.code_index import builder, cache, extraction, index, parser_pool
from agent_tui_sandboxes.code_index.index import CodeIndex
from agent_tui_sandboxes.code_index.lookup import find
from agent_tui_sandboxes.code_index.saved_map import SMALL_FILES
from agent_tui_sandboxes.errors import SandboxError
from tests.support.tools import files_of
from tests.support.watchers import WATCHERS, use_watcher

SHIP = "def ship(): pass\n"
MANY = {f"m{number}.py": f"def function_{number}(): pass\n" for number in range(SMALL_FILES + 10)}


async def places(code, name="ship"):
    return [it.path for it in (await code.index.ask(lambda view: find(view, name))).found.definitions]


@pytest.fixture
def parsed(monkeypatch):
    """The texts that get parsed."""
    texts = []
    run = parser_pool.ParserPool.run

    def recording(self, task, source, apart=False):
        texts.append(source.text.decode())
        return run(self, task, source, apart)

    monkeypatch.setattr(parser_pool.ParserPool, "run", recording)
    return texts


@pytest.fixture
def workers(monkeypatch):
    started = []
    spawn = parser_pool._spawn
    monkeypatch.setattr(parser_pool, "_spawn", lambda: started.append(spawn()) or started[-1])
    return started


@pytest.mark.parametrize("backend", [*WATCHERS, None])
async def test_every_kind_of_change_shows_at_the_next_question(code, monkeypatch, backend):
    use_watcher(monkeypatch, backend)
    code.write({"src/deep/a.py": SHIP, "spare/deep/b.py": SHIP.replace("ship", "sink")})
    await asyncio.sleep(0.03)  # so that the stamps are settled, and the listings get reused
    assert await places(code) == ["src/deep/a.py"]
    (code.root / "src").rename(code.root / "lib")
    (code.root / "spare").rename(code.root / "src")
    assert (await places(code), await places(code, "sink")) == (["lib/deep/a.py"], ["src/deep/b.py"])
    before = (code.root / "src/deep/b.py").stat()
    code.write({"src/deep/b.py": SHIP})
    os.utime(code.root / "src/deep/b.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await places(code) == ["lib/deep/a.py", "src/deep/b.py"]
    code.write({".gitignore": "lib/\n"})
    assert await places(code) == ["src/deep/b.py"]
    shutil.rmtree(code.root / "src")
    assert await places(code) == []
    code.write({".gitignore": "", "src/deep/c.py": SHIP})
    assert await places(code) == ["lib/deep/a.py", "src/deep/c.py"]


async def test_a_content_is_parsed_once_across_names_and_sessions(code, parsed):
    code.write({"a.py": SHIP})
    await places(code)
    await code.reopen()
    code.write({"a.py": "x = 1\n"})
    await places(code)
    code.write({"a.py": SHIP, "b.py": SHIP})
    assert await places(code) == ["a.py", "b.py"]
    assert parsed == [SHIP, "x = 1\n"]


async def test_two_workspaces_share_one_cache_at_the_same_time(code, tmp_path):
    code.write(MANY | {"a.py": SHIP})
    shutil.copytree(code.root, tmp_path / "copy")
    (tmp_path / "copy/a.py").rename(tmp_path / "copy/b.py")
    other = CodeIndex(files_of(tmp_path / "copy"), code.cache_folder)
    ours, theirs = await asyncio.gather(places(code), other.ask(lambda view: find(view, "ship")))
    await other.close()
    assert (ours, [it.path for it in theirs.found.definitions]) == (["a.py"], ["b.py"])


@pytest.mark.parametrize("start", [0, 4096, 20_000])
async def test_a_damaged_cache_is_rebuilt(code, start):
    code.write({"a.py": SHIP})
    await places(code)
    await code.reopen()
    data = code.index.cache.path.read_bytes()
    code.index.cache.path.write_bytes(data[:start] + b"?" * (len(data) - start))
    assert await places(code) == ["a.py"]


async def test_the_cache_is_private_and_replaces_that_of_another_version(code):
    code.write({"a.py": SHIP})
    code.cache_folder.mkdir()
    (code.cache_folder / "index-older.db").write_text("?")
    await places(code)
    assert not (code.cache_folder / "index-older.db").exists()
    assert {stat.S_IMODE(path.stat().st_mode) for path in code.cache_folder.iterdir()} == {0o600}


async def test_a_cache_that_cannot_be_made_is_explained(code):
    code.write({"a.py": SHIP})
    code.cache_folder.write_text("a file is in the way")
    assert "Use grep" in await code.error("find_symbol", name="ship")


async def test_contents_that_no_file_has_had_for_a_week_are_dropped(code, monkeypatch):
    code.write({"a.py": SHIP, "b.py": "def stay(): pass\n"})
    await code.call("search_code", query="ship")
    (code.root / "a.py").unlink()
    await places(code)
    await code.reopen()
    later = cache._today() + cache.KEPT_DAYS + 1
    monkeypatch.setattr(cache, "_today", lambda: later)
    assert await places(code, "stay") == ["b.py"]
    for table in ("symbols", "passages"):
        assert code.index.cache.rows(f"SELECT name FROM {table}") == [("stay",)]


async def test_links_ignored_files_and_dependencies_are_left_out(code, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/x.py").write_text(SHIP)
    (code.root / "folder").symlink_to(tmp_path / "outside")
    (code.root / "link.py").symlink_to(tmp_path / "outside/x.py")
    os.mkfifo(code.root / "pipe.py")
    code.write(dict.fromkeys(["a.py", "out/a.py", "node_modules/a.py", "env/a.py", "env/pyvenv.cfg"], SHIP))
    code.write({".gitignore": "out\n"})
    assert await places(code) == ["a.py"]


async def test_an_added_folder_is_indexed_too(code, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.py").write_text(SHIP)
    code.files = replace(files_of(code.root, [tmp_path / "more"]), is_hidden=lambda path: False)
    await code.reopen()
    assert (await code.find("ship")).startswith(f"{tmp_path}/more/a.py:1 ")


async def test_a_hidden_file_is_not_read_until_it_is_opened(code, parsed):
    code.hidden.add("keys.py")
    code.write({"keys.py": SHIP})
    assert (await places(code), parsed) == ([], [])
    code.hidden.clear()
    assert await places(code) == ["keys.py"]


async def test_a_file_that_is_hidden_after_it_was_indexed_is_named_nowhere(code):
    code.write({"keys.py": "def ship_secretly(): ship()\n", "a.py": SHIP})
    assert "keys.py" in await code.text("search_code", query="ship")
    code.hidden.add("keys.py")
    answers = [
        await code.find("ship"),
        await code.find("ship_secret"),
        await code.text("outline", path="."),
        await code.text("search_code", query="ship"),
    ]
    assert [answer for answer in answers if "keys" in answer or "secretly" in answer] == []


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
async def test_other_encodings_and_line_endings_just_work(code, codec, ending):
    code.write({"my files/a.py": ending.join(["def café():", "    pass", "café()", ""]).encode(codec)})
    expected = "my files/a.py:1-2 function café: def café()\nReferences:\nmy files/a.py:3: café()"
    assert await code.find("café") == expected


async def test_a_character_is_not_cut_where_the_parser_takes_its_next_piece(code):
    code.write({"a.py": "".join(f"def 出荷{number}(): pass\n" for number in range(600))})
    await places(code)
    assert (
        len({name for (name,) in code.index.cache.rows("SELECT name FROM symbols") if "出荷" in name}) == 600
    )


async def test_awkward_files_do_no_harm(code):
    crashing = "".join(f"{' ' * depth}if x:\n" for depth in range(600)) + " " * 600 + "f'{x}'\n"
    code.write(
        {
            "a_generated.py": f"# Generated by the compiler. DO NOT EDIT!\n{SHIP}",
            "binary.py": SHIP.encode() + bytes(range(20)) * 100,
            "broken.py": f"{SHIP}class (:\n",
            "bundle.js": "function ship(){};" * 1000,
            "crashing.py": crashing,
            "huge.py": SHIP + "x = 1\n" * 200_000,
            "nested.js": "[\n" * 5000,
            "picture.py": f"{SHIP}LOGO = '{'iVBOR' * 5000}'\n",
        }
    )
    assert await places(code) == ["broken.py", "picture.py", "a_generated.py"]
    assert "generated" not in await code.text("outline", path=".")


async def test_a_file_that_takes_too_long_is_given_up(code, monkeypatch):
    monkeypatch.setattr(extraction, "PARSE_SECONDS", -1)
    code.write({"a.py": SHIP})
    assert await places(code) == []


async def test_only_many_files_get_workers_and_these_ignore_the_projects_modules(code, workers, monkeypatch):
    monkeypatch.chdir(code.root)
    code.write({"tree_sitter.py": "raise SystemExit(1)\n", "a.py": SHIP})
    assert (await places(code), workers) == (["a.py"], [])
    code.write(MANY)
    assert await places(code, "function_29") == ["m29.py"]
    assert workers and all(worker.returncode is not None for worker in workers)


async def test_a_file_is_not_blamed_for_a_worker_that_was_killed(code, monkeypatch):
    code.write(MANY)
    suicide = [sys.executable, "-c", f"import os; os.kill(os.getpid(), {signal.SIGKILL:d})"]
    with monkeypatch.context() as patch:
        patch.setattr(parser_pool, "_spawn", lambda: subprocess.Popen(suicide, stdin=-1, stdout=-1))
        with pytest.raises(SandboxError, match="exit code -9"):
            await places(code)
    assert await places(code, "function_0") == ["m0.py"]


async def test_a_pause_stops_the_background_work_but_not_a_query(code, monkeypatch, workers):
    code.write(MANY)
    add = code.index.cache.add
    monkeypatch.setattr(code.index.cache, "add", lambda batch: code.index.pause() or add(batch))
    code.index.resume()
    with pytest.raises(builder.Paused):
        await asyncio.wrap_future(*code.index._latest.values())
    assert 0 < len(code.index.view().names) < len(MANY) and not code.index.has_saved_map
    assert workers and all(worker.returncode is not None for worker in workers)
    assert (
        await code.find("function_99")
        == "m99.py:1 function function_99: def function_99(): pass\nNo references."
    )


def test_a_worker_ends_when_its_parents_pipe_closes():
    with parser_pool._spawn() as worker:
        worker.stdin.close()
        assert worker.wait(60) == 0


async def test_a_question_that_cannot_wait_says_that_it_is_partial(code, monkeypatch):
    go_on = threading.Event()
    read = builder.read_source
    monkeypatch.setattr(builder, "read_source", lambda *arguments: go_on.wait() and read(*arguments))
    code.write({"a.py": SHIP})
    with monkeypatch.context() as patch:
        patch.setattr(index, "WAIT_SECONDS", 0.01)
        early = await code.find("ship")
    go_on.set()
    assert "[This may be partial: the index is still being built" in early
    assert await code.find("ship") == "a.py:1 function ship: def ship(): pass\nNo references."
