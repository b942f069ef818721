import subprocess
import sys
import time
from contextlib import closing

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sessions.backup import back_up, restore
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.memory import indexing, lexical, schema
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.passages import PASSAGE_CHARACTERS, passages
from agent_tui_sessions.memory.records import BadMemory, Draft
from agent_tui_sessions.memory.scrubbing import without_passwords, without_personal_data
from agent_tui_sessions.memory.search import Meaning, search
from agent_tui_sessions.sqlite import SqliteStore
from tests.support.embedding import FakeEmbedder, vector_of


def view(folder, profile="default", project="p1"):
    return Memories(folder, profile, project, scrub=str)


@pytest.fixture
def memories(tmp_path):
    return view(tmp_path)


def add(memories, *texts, **details):
    return [memories.project.add(Draft(text, **details)) for text in texts]


def found(memories, query, meaning=None):
    return [hit.memory.text for hit in search(memories, query, 5, meaning)]


async def index(memories, embedder):
    await indexing.catch_up(memories, embedder.name, embedder.embed, lambda done, total: None)


@pytest.mark.parametrize(
    "texts",
    [
        ("The API listens on port 5432.", "API listens on  port 5432"),
        ("Don't push to main!", "Note that do not push to `main`."),
        ("Use a linter, always.", "use the linter always"),
    ],
)
def test_near_duplicates_merge(memories, texts):
    assert [(it.action, it.memory.id) for it in add(memories, *texts)] == [("added", "m1"), ("merged", "m1")]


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


def test_projects_share_only_the_user_wide_memories_and_profiles_nothing(tmp_path, memories):
    add(memories, "deploy on Fridays")
    memories.user.add(Draft("deploy with care"))
    assert found(view(tmp_path, project="p2"), "deploy") == ["deploy with care"]
    for profile in ("work", "Default", "../default", "default "):
        assert found(view(tmp_path, profile), "deploy") == []
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "memory").rglob("*")} == {0}


def test_a_memory_expires_and_a_repetition_never_shortens_its_life(memories):
    add(memories, "The freeze is on.", expires=time.time() - 1)
    add(memories, "The freeze lasts.")
    add(memories, "The freeze lasts.", expires=time.time() - 1)
    assert found(memories, "freeze") == ["The freeze lasts."]
    assert [change.action for change in memories.history("m1")] == ["added", "expired"]


async def test_forgetting_leaves_no_wording_and_no_vector(tmp_path, memories):
    add(memories, *(f"filler number {number}" for number in range(30)), "the zebrafish plan")
    memories.project.edit("m31", Draft("the quokka plan"))
    assert memories.history("m31")[-1].old_text == "the zebrafish plan"
    await index(memories, FakeEmbedder())
    assert memories.forget(["m31"]) == 1
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"zebrafish" not in stored and b"quokka" not in stored
    with memories.project.reading() as rows:
        assert memories.project.vectors(rows, "fake").extent()[0] == 30
    assert [change.action for change in memories.history("m31")] == ["added", "edited", "forgotten"]
    assert add(memories, "another")[0].memory.id == "m32"


@pytest.mark.parametrize("wrong", ["m9", "u1", "1", "m1x", "m" + "9" * 30])
def test_nothing_is_forgotten_if_one_id_is_unknown(memories, wrong):
    add(memories, "kept")
    with pytest.raises(BadMemory, match="no memory"):
        memories.forget(["m1", wrong])
    assert memories.get("m1").text == "kept"


@pytest.mark.parametrize(("text", "why"), [(" \n\0", "no text"), ("x" * 4001, "up to 4,000")])
def test_empty_and_long_texts_are_refused(memories, text, why):
    with pytest.raises(BadMemory, match=why):
        add(memories, text)
    assert memories.shelves == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Migrations are running nightly.", "when does a migration run?"),
        ("Call parseOrder first.", "parse"),
        ("Le café est fermé.", "cafe"),
        ("客户记录保存在数据库中", "数据库"),
        ("Avoid a.b-c here.", 'a.b-c( "NEAR * AND ^'),
    ],
)
def test_words_are_found_however_they_are_written(memories, text, query):
    add(memories, text, "Something else.")
    assert found(memories, query) == [text]


def test_words_that_most_memories_have_still_find_them(memories, monkeypatch):
    monkeypatch.setattr(lexical, "MAX_ROWS", 2)
    add(memories, "red green", *(f"{colour} {n}" for colour in ("red", "green", "blue") for n in range(4)))
    assert found(memories, "green red")[0] == "red green"
    assert len(found(memories, "blue red")) >= 4


async def test_changing_the_embedder_reindexes_and_loses_nothing(memories):
    add(memories, "Customer records live in PostgreSQL.", "Indent with four spaces.")
    first, second = FakeEmbedder("first"), FakeEmbedder("second", size=100)
    for embedder in (first, second, first):
        await index(memories, embedder)
        meaning = Meaning(embedder.name, vector_of("user database", embedder.size))
        assert found(memories, "user database", meaning) == ["Customer records live in PostgreSQL."]
    assert len(first.texts) == len(second.texts) == 2


async def test_an_edit_is_embedded_anew_and_old_vectors_never_serve_a_new_file(memories):
    embedder = FakeEmbedder()
    meaning = Meaning("fake", vector_of("database"))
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
    first = schema.STEPS
    monkeypatch.setattr(schema, "STEPS", [*first, "DELETE FROM memories; no such statement"])
    with pytest.raises(StoreError):
        memories.newest()
    monkeypatch.setattr(schema, "STEPS", [*first, "ALTER TABLE memories ADD COLUMN more"])
    assert found(memories, "kept") == ["kept"]


def test_processes_that_start_together_lose_and_double_nothing(tmp_path, memories):
    script = (
        "import sys, pathlib\n"
        "from agent_tui_sessions.memory.memories import Memories\n"
        "from agent_tui_sessions.memory.records import Draft\n"
        "shelf = Memories(pathlib.Path(sys.argv[1]), 'default', 'p1', str).project\n"
        "for n in range(10): shelf.add(Draft(f'shared {n}')); shelf.add(Draft(f'{sys.argv[2]} {n}'))"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path, name]) for name in "xyz"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(memories.newest()) == 40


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
