"""Every version must open what any earlier one wrote. `tests/fixtures/saved/make.py` made the files."""

import gzip
import shutil
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from agent_tui.history.checkpoint_storage import drop_unused_checkpoints
from agent_tui.history.export.bundle import import_session
from agent_tui.history.undo import History
from agent_tui.wiring.stores import chosen_store
from agent_tui_sessions.backup import restore
from agent_tui_sessions.database import FORMAT_VERSION
from agent_tui_sessions.events import Event
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.search import QueryVector
from agent_tui_sessions.search import search
from agent_tui_sessions.sqlite import SqliteStore
from tests.fixtures.saved import make_checkpoints as sample
from tests.support.checkpoints import sh
from tests.support.embedding import vector_of
from tests.support.engines import opened
from tests.support.memories import found

SAVED = Path(__file__).parents[1] / "fixtures" / "saved"


@pytest.mark.parametrize("way", ["in place", "restored", "imported"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_saved_session_is_found_undone_and_resumed(repo, home, version, way):
    saved = SAVED / f"format-{version}"
    if way == "in place":
        shutil.unpack_archive(saved / "store.zip", home)
    elif way == "restored":
        restore(home, saved / "store.zip")
    with closing(SqliteStore(home)) as store:
        if way == "imported":
            import_session(store, repo.workspace, saved / "session.zip")
        (hit,) = search(store, "helo")
    await undo_and_resume(repo, hit)


@pytest.mark.parametrize("dump", sorted(SAVED.glob("postgres-*.sql.gz")), ids=lambda path: path.name)
async def test_a_saved_database_is_searched_undone_and_resumed(repo, postgres, store_url, monkeypatch, dump):
    postgres.require_pgvector()
    postgres.load(store_url, gzip.decompress(dump.read_bytes()))
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    with closing(chosen_store()) as store:
        (hit,) = search(store, "helo")
        memories = Memories(store, "default", hit.session.project, str)
        assert found(memories, "database", QueryVector("fake", vector_of("database"))) == [
            "We use PostgreSQL."
        ]
    await undo_and_resume(repo, hit)


@pytest.mark.parametrize("way", ["in place", "restored", "imported", "postgres"])
@pytest.mark.parametrize("version", [1, 2])
async def test_saved_checkpoints_restore_after_a_collection(repo, home, request, monkeypatch, version, way):
    saved = SAVED / f"checkpoints-{version}"
    if way == "in place":
        shutil.unpack_archive(saved / "store.zip", home)
    elif way == "restored":
        restore(home, saved / "store.zip")
    elif way == "postgres":
        url = request.getfixturevalue("store_url")
        request.getfixturevalue("postgres").load(
            url, gzip.decompress((saved / "postgres.sql.gz").read_bytes())
        )
        monkeypatch.setenv("AGENT_TUI_STORE", url)
    with closing(chosen_store()) as store:
        if way == "imported":
            import_session(store, repo.workspace, saved / "session.zip")
        (info,) = store.sessions()
        drop_unused_checkpoints(store, info.project)
    sample.prepare(repo)
    sh(repo.path, f"{sample.COMMAND}; echo agent > c.local")

    async with opened(repo, session=info.id) as engine:
        history = History(engine.parts.journal, engine.checkpoints)
        assert (await history.apply(await history.plan_undo())).conflicts == []
    assert repo.read("table.csv").decode() == sample.TRACKED["table.csv"]
    assert (repo.read("c.local"), repo.read("data/notes")) == (b"edited\n", b"mine\n")
    # Format 1 never held ignored files, and they stay on their machine.
    is_held = version == 2 and way in ("in place", "restored")
    assert (repo.has("a.local"), repo.has("b.local"), repo.has("z.local")) == (is_held, is_held, not is_held)


async def undo_and_resume(repo, hit):
    assert (hit.session.title, hit.session.status) == ("Fix the greeting", "done")

    repo.commit({"greeting.txt": "Hello\n"})
    async with opened(repo, session=hit.session.id) as engine:
        history = History(engine.parts.journal, engine.checkpoints)
        await history.apply(await history.plan_rewind(0, conversation=False))
        engine.send("Go on.")
        assert await engine.wait() == "done"
    assert repo.read("greeting.txt") == b"Helo\n"
    sent = engine.model.requests[0].messages
    assert "Helo" in sent[1].text
    assert any(message.role == "tool" and "Hello" in message.text for message in sent)


def test_the_newest_saved_store_has_every_type_of_event(home):
    shutil.unpack_archive(SAVED / f"format-{FORMAT_VERSION}" / "store.zip", home)
    with closing(SqliteStore(home)) as store:
        assert {type(event) for event in store.events(store.sessions()[0].id)} == set(get_args(Event))
