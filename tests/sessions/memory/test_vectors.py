import math
import random

import pytest

from agent_tui_sessions.memory.vectors import SHORTLIST, SqliteVectors


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "vectors"


def test_the_nearest_come_first_with_their_cosine(path):
    store = SqliteVectors(path, "model")
    store.add({1: [1, 0, 0], 2: [0, 1, 0], 3: [1, 1, 0]})
    assert list(store.nearest([1, 0.1, 0], 2)) == [1, 3]
    assert store.similarities([1, 0, 0], [3, 99]) == {3: pytest.approx(math.sqrt(0.5))}
    store.remove([1])
    assert (store.ids(), store.extent()) == ({2, 3}, (2, 3))


def test_a_neighbour_is_found_among_more_than_the_shortlist_holds(path):
    noise = random.Random(1)
    vectors = {key: [noise.gauss(0, 1) for _ in range(128)] for key in range(SHORTLIST * 4)}
    store = SqliteVectors(path, "model")
    store.add(vectors)
    assert list(store.nearest([number + noise.gauss(0, 1) for number in vectors[1000]], 1)) == [1000]


def test_reading_makes_no_file(path):
    store = SqliteVectors(path, "model")
    store.remove([1])
    assert (store.nearest([1], 5), store.extent(), path.parent.exists()) == ({}, (0, 0), False)


def test_vectors_of_another_model_or_size_are_dropped(path):
    SqliteVectors(path, "old").add({1: [1, 0]})
    store = SqliteVectors(path, "new")
    assert store.ids() == set()
    store.add({2: [1, 0]})
    assert store.ids() == {2}
    assert (store.nearest([1] * 16, 5), store.ids()) == ({}, set())


def test_a_damaged_file_is_made_anew(path):
    store = SqliteVectors(path, "model")
    store.add({1: [1, 0]})
    path.write_bytes(b"not a database" * 100)
    assert store.ids() == set()
    store.add({2: [1, 0]})
    assert store.ids() == {2}
