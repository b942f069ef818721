import math
import time

import pytest

from agent_tui_sessions.memory import search
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.records import BadMemory, Draft
from agent_tui_sessions.memory.search import QueryVector
from tests.support.embedding import FakeEmbedder, vector_of
from tests.support.memories import add, found, index


def view(store, profile="default", project="p1"):
    return Memories(store, profile, project, scrub=str)


@pytest.fixture
def memories(store):
    return view(store)


@pytest.fixture
def vector_search(store, request):
    if store.shared:
        request.getfixturevalue("postgres").require_pgvector()


def vectors_of(memories, model):
    with memories.project.reading() as rows:
        return rows.vectors(model)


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


def test_projects_share_only_the_user_wide_memories_and_profiles_nothing(store, memories):
    add(memories, "deploy on Fridays")
    memories.user.add(Draft("deploy with care"))
    assert found(view(store, project="p2"), "deploy") == ["deploy with care"]
    for profile in ("work", "Default", "../default", "default "):
        assert found(view(store, profile), "deploy") == []
    assert not any(path.stat().st_mode & 0o077 for path in (store.folder / "memory").rglob("*"))


def test_a_memory_expires_and_a_repetition_never_shortens_its_life(memories):
    add(memories, "The freeze is on.", expires=time.time() - 1)
    add(memories, "The freeze lasts.")
    add(memories, "The freeze lasts.", expires=time.time() - 1)
    assert found(memories, "freeze") == ["The freeze lasts."]
    assert [change.action for change in memories.history("m1")] == ["added", "expired"]


def test_nothing_is_forgotten_if_one_id_is_unknown(memories):
    add(memories, "kept")
    for wrong in ("m9", "u1", "1", "m1x", "m" + "9" * 30):
        with pytest.raises(BadMemory, match="no memory"):
            memories.forget(["m1", wrong])
    assert memories.get("m1").text == "kept"


@pytest.mark.parametrize(("text", "why"), [(" \n\0", "no text"), ("x" * 4001, "up to 4,000")])
def test_empty_and_long_texts_are_refused(memories, text, why):
    with pytest.raises(BadMemory, match=why):
        add(memories, text)
    assert memories.collections == []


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
    monkeypatch.setattr(search, "MAX_ROWS", 2)
    add(memories, "red green", *(f"{colour} {n}" for colour in ("red", "green", "blue") for n in range(4)))
    assert found(memories, "green red")[0] == "red green"
    assert len(found(memories, "blue red")) >= 4


@pytest.mark.usefixtures("vector_search")
async def test_changing_the_embedder_reindexes_and_loses_nothing(memories):
    add(memories, "Customer records live in PostgreSQL.", "Indent with four spaces.")
    first, second = FakeEmbedder("first"), FakeEmbedder("second", size=100)
    for embedder in (first, second, first):
        await index(memories, embedder)
        meaning = QueryVector(embedder.name, vector_of("user database", embedder.size))
        assert found(memories, "user database", meaning) == ["Customer records live in PostgreSQL."]
    assert len(first.texts) == len(second.texts) == memories.project.verified_count() == 2


@pytest.mark.usefixtures("vector_search")
async def test_one_users_changes_never_reach_anothers_memory_of_the_same_id(store):
    ann, bob = view(store, "ann"), view(store, "bob")
    for memories, text in ((ann, "the zebrafish plan"), (bob, "Records live in PostgreSQL.")):
        assert add(memories, text)[0].memory.id == "m1"
        await index(memories, FakeEmbedder())
    meaning = QueryVector("fake", vector_of("database"))
    assert found(ann, "records database", meaning) == []
    ann.project.edit("m1", Draft("the quokka plan"))
    assert ann.history("m1")[-1].old_text == "the zebrafish plan"
    assert ann.forget(["m1"]) == 1
    assert [(it.action, it.old_text) for it in ann.history()] == [
        ("added", ""),
        ("edited", ""),
        ("forgotten", ""),
    ]
    assert (vectors_of(ann, "fake").ids(), add(ann, "another")[0].memory.id) == (set(), "m2")
    assert (found(bob, "database", meaning), len(bob.history())) == (["Records live in PostgreSQL."], 1)


def test_a_document_is_kept_in_step_with_its_source(memories):
    collection = memories.project
    assert collection.put_document("guide.md", "v1", ["Build with make.", "Ship weekly."]) == (2, 0)
    collection.mark("guide.md", "v2")
    assert [memory.stale for memory in collection.select()] == [True, True]
    assert collection.put_document("guide.md", "v2", ["Build with make.", "Ship daily."]) == (1, 1)
    assert [(it.id, it.stale) for it in collection.select()] == [("m1", False), ("m3", False)]
    assert found(memories, "weekly") == []


def test_a_new_answer_replaces_the_old_one(memories):
    for text in ("Use port 1.", "Use port 2."):
        add(memories, text, origin="answer", question="Which port?")
    assert (memories.project.answer_to("which port").text, len(memories.newest())) == ("Use port 2.", 1)


def test_a_rare_word_counts_for_more_than_a_common_one(memories):
    add(memories, "rollback steps", *(f"deploy number {number}" for number in range(25)))
    assert found(memories, "deploy rollback")[0] == "rollback steps"


@pytest.mark.usefixtures("vector_search")
def test_the_nearest_vectors_come_first_and_those_of_another_size_are_dropped(memories):
    vectors = vectors_of(memories, "model")
    assert (vectors.nearest([1, 0, 0], 5), vectors.extent()) == ({}, (0, 0))
    vectors.add({1: [1, 0, 0], 2: [0, 1, 0], 3: [1, 1, 0], 4: [0, 0, 0]})
    assert list(vectors.nearest([1, 0.1, 0], 2)) == [1, 3]
    assert vectors.similarities([1, 0, 0], [3, 4, 99]) == {3: pytest.approx(math.sqrt(0.5)), 4: 0}
    vectors.remove([1])
    assert (vectors.ids(), vectors.extent()) == ({2, 3, 4}, (3, 4))
    assert vectors_of(memories, "other").ids() == set()
    assert (vectors.nearest([1] * 16, 5), vectors.ids()) == ({}, set())
