from contextlib import closing

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sessions.backup import back_up, restore
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.memory import database
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.passages import PASSAGE_CHARACTERS, passages
from agent_tui_sessions.memory.records import Draft
from agent_tui_sessions.memory.redaction import without_passwords, without_personal_data
from agent_tui_sessions.memory.search import QueryVector
from agent_tui_sessions.sqlite import SqliteStore
from tests.support.embedding import FakeEmbedder, vector_of
from tests.support.memories import add, found, index


def view(folder, profile="default", project="p1"):
    with closing(SqliteStore(folder)) as store:
        return Memories(store, profile, project, scrub=str)


@pytest.fixture
def memories(tmp_path):
    return view(tmp_path)


@pytest.mark.parametrize(
    "texts",
    [
        ("Use port 5432.", "Use port 5433."),
        ("Do push to main.", "Do not push to main."),
        ("Use tabs, not spaces.", "Use spaces, not tabs."),
        ("Run git branch -d", "Run git branch -D"),
        ("It is written in C.", "It is written in C++."),
        ("Keep size < 5", "Keep size > 5"),
        ("The offset is 1.5", "The offset is 15"),
        ("The offset is -1", "The offset is 1"),
        ("Follow plan A.", "Follow plan."),
        ("Settings are in .env", "Settings are in env"),
        ("Run it in ..", "Run it in ."),
    ],
)
def test_a_correction_is_never_merged_away(memories, texts):
    add(memories, *texts)
    assert {memory.text for memory in memories.newest()} == set(texts)


async def test_forgetting_leaves_no_wording_and_no_vector(tmp_path, memories):
    add(memories, *(f"filler number {number}" for number in range(30)), "the zebrafish plan")
    memories.project.edit("m31", Draft("the quokka plan"))
    assert memories.history("m31")[-1].old_text == "the zebrafish plan"
    await index(memories, FakeEmbedder())
    assert memories.forget(["m31"]) == 1
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"zebrafish" not in stored and b"quokka" not in stored
    with memories.project.reading() as rows:
        assert rows.vectors("fake").extent()[0] == 30
    assert [change.action for change in memories.history("m31")] == ["added", "edited", "forgotten"]
    assert add(memories, "another")[0].memory.id == "m32"


async def test_an_edit_is_embedded_anew_and_old_vectors_never_serve_a_new_file(memories):
    embedder = FakeEmbedder()
    meaning = QueryVector("fake", vector_of("database"))
    add(memories, "PostgreSQL")
    await index(memories, embedder)
    memories.project.path.unlink()
    add(memories, "tabs")
    assert found(memories, "database", meaning) == []
    memories.project.edit("m1", Draft("PostgreSQL 16"))
    await index(memories, embedder)
    assert found(memories, "database", meaning) == ["PostgreSQL 16"]


def test_a_newer_format_is_refused_untouched(memories):
    add(memories, "kept")
    with closing(apsw.Connection(str(memories.project.path))) as db:
        db.pragma("user_version", 99)
    before = memories.project.path.read_bytes()
    with pytest.raises(StoreError, match="Upgrade agent-tui"):
        add(memories, "more")
    assert memories.project.path.read_bytes() == before


def test_a_migration_keeps_the_memories_and_one_that_fails_changes_nothing(memories, monkeypatch):
    add(memories, "kept")
    first = database.STEPS
    monkeypatch.setattr(database, "STEPS", [*first, "DELETE FROM memories; no such statement"])
    with pytest.raises(StoreError):
        memories.newest()
    monkeypatch.setattr(database, "STEPS", [*first, "ALTER TABLE memories ADD COLUMN more"])
    assert found(memories, "kept") == ["kept"]


def test_a_backup_holds_the_memories_of_every_profile(tmp_path):
    folder = tmp_path / "store"
    with closing(SqliteStore(folder)) as store:
        add(view(folder), "backed up")
        view(folder, "work/ö").user.add(Draft("at work"))
        back_up(store, tmp_path / "backup.zip")
    add(view(folder), "added later")
    _, kept = restore(folder, tmp_path / "backup.zip")
    assert [memory.text for memory in view(folder).newest()] == ["backed up"]
    assert found(view(folder, "work/ö"), "work") == ["at work"]
    assert found(view(kept), "later") == ["added later"]
    assert {path.stat().st_mode & 0o077 for path in folder.glob("memory/*/*")} == {0}


def test_passages_stand_under_their_titles_and_code_is_no_title():
    text = "Guide\n=====\n\nHello.\n\n## Build\n\n```sh\n# clean\nmake\n```\n## Ship\n\nWeekly.\n"
    assert passages(text) == [
        "Guide\nHello.",
        "Guide > Build\n```sh\n# clean\nmake\n```",
        "Guide > Ship\nWeekly.",
    ]


@given(st.lists(st.sampled_from(["word", "x" * 2000, " ", "\n", "\n\n", "long line " * 60]), max_size=30))
def test_passages_are_short_and_lose_no_text(pieces):
    cut = passages("".join(pieces))
    assert "".join("".join(cut).split()) == "".join("".join(pieces).split())
    assert all(0 < len(passage) <= PASSAGE_CHARACTERS for passage in cut)


@pytest.mark.parametrize(
    "datum",
    [
        "jo.doe@example.org",
        "+44 20 7946 0958",
        "(555) 010-4477",
        "078-05-1120",
        "4111 1111 1111 1111",
        "GB82 WEST 1234 5698 7654 32",
    ],
)
def test_personal_data_is_masked(datum):
    masked = without_personal_data(f"See {datum}.")
    assert masked.startswith("See [REDACTED:") and masked.endswith("].")


@pytest.mark.parametrize(
    "text",
    [
        "git@example.org:a/b.git",
        "react@18.2.0 on 2026-01-15 at 10.0.0.1:5432",
        "build 4111 1111 1111 1112",
        "The token is stored in Vault; password=$DB_PASS_2, api_key: KEY_V2, secret is 32-bytes",
    ],
)
def test_what_only_looks_private_stays(text):
    assert without_passwords(without_personal_data(text), "#") == text


def test_passwords_that_are_spelt_out_are_masked():
    assert (
        without_passwords('The password is hunter22. DB_TOKEN="a1b2c3d4"', "#")
        == 'The password is #. DB_TOKEN="#"'
    )
