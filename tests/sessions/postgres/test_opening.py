import traceback
from contextlib import closing

import pytest

from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.search import QueryVector
from agent_tui_sessions.postgres.store import PostgresStore
from tests.support.embedding import FakeEmbedder, vector_of
from tests.support.logs import turn, write_log
from tests.support.memories import add, found, index
from tests.support.postgres import PASSWORD


def refusal(url, folder):
    """With all that a traceback in the log would show."""
    with pytest.raises(StoreError) as caught:
        PostgresStore(url, folder)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "userinfo", ["me:s3@cr3t@", "me:s3/cr3t@", "me:s3%cr3t@", "me:s3cr3t\udc80@", "me:cr3t"]
)
def test_a_malformed_url_is_refused_without_quoting_it(userinfo, home):
    said = refusal(f"postgresql://{userinfo}/db?host={home}", home)
    assert "%40" in said and "cr3t" not in said


def test_a_server_that_is_absent_or_refuses_is_explained_without_the_password(postgres, home):
    cases = {
        f"postgresql://me:Tr0ub4dor@/db?host={home}": "Check that the server runs",
        f"postgresql:///db?host={home}&password=Tr0ub4dor": "Check that the server runs",
        postgres.url().replace("-k9", "-k8"): "Check the user and the password",
        postgres.url("absent"): "createdb",
    }
    for url, fix in cases.items():
        said = refusal(url, home)
        assert fix in said and "Tr0ub4dor" not in said


def test_a_newer_format_is_refused(shared_store, store_url, home):
    shared_store.execute("UPDATE parts SET version = version + 1 WHERE name = 'sessions'")
    assert "Upgrade agent-tui" in refusal(store_url, home)


async def test_a_plain_owner_has_all_but_search_by_meaning_until_pgvector_is_added(postgres, home):
    postgres.require_pgvector()
    postgres.run(f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'")
    postgres.run("CREATE DATABASE own OWNER plain")
    assert "owner of the database" in refusal(postgres.url(user="plain"), home)
    with closing(PostgresStore(postgres.url("own", "plain"), home)) as store:
        with closing(store.reopened()) as other:
            info = write_log(other, turn("Hello"))
            other.claim(info.id)
            store.take_over(info.id)
        memories = Memories(store, "default", "p1", str)
        add(memories, "Records live in PostgreSQL.")
        meaning = QueryVector("fake", vector_of("database"))
        with pytest.raises(StoreError, match="CREATE EXTENSION vector"):
            await index(memories, FakeEmbedder())
        assert found(memories, "records", meaning) and not found(memories, "database", meaning)
        postgres.run("CREATE EXTENSION vector", "own")
        await index(memories, FakeEmbedder())
        assert found(memories, "database", meaning)
