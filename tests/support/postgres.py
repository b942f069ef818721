"""A throwaway PostgreSQL cluster that listens only on a socket in its own folder.

Benchmarks use it too: `with cluster() as server, server.database() as url`.
"""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from agent_tui.wiring.stores import chosen_store

PASSWORD = "Tr0ub4dor@and/3-k9"


def _lacking(what):
    (pytest.fail if os.environ.get("REQUIRE_SANDBOXES") else pytest.skip)(f"{what} is not installed")


def _programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        _lacking("PostgreSQL's initdb")
    return Path(found).resolve().parent


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._programs = _programs()
        self._how = {"cwd": folder}
        self._idle = []  # databases that tests are done with: emptying one is far quicker than making one
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        options = ["-U", "boss", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N"]
        command = [self._programs / "initdb", "-D", "data", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._how)

    def url(self, database="postgres", user="boss"):
        """That of a superuser, unless another is named."""
        return f"postgresql://{user}:{quote(PASSWORD, safe='')}@/{database}?host={self._folder}&port=5432"

    def start(self, durable=False):
        import psycopg

        command = [self._programs / "postgres", "-D", "data", "-h", "", "-k", self._folder, "-p", "5432"]
        command += [] if durable else ["-F"]
        self._server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._how)
        while self._server.poll() is None:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        pytest.fail("PostgreSQL did not start")

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def run(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def dump(self, url):
        command = [self._programs / "pg_dump", "--no-owner", "--no-privileges", url]
        return subprocess.check_output(command)

    def load(self, url, dump):
        command = [self._programs / "psql", "-qX", "-v", "ON_ERROR_STOP=1", url]
        subprocess.run(command, input=dump, check=True, stdout=subprocess.DEVNULL)

    def require_pgvector(self):
        if not self.run("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            _lacking("pgvector")

    @contextmanager
    def database(self):
        """The URL of an empty one."""
        if self._idle:
            name = self._idle.pop()
        else:
            name = f"store_{secrets.token_hex(4)}"
            self.run(f"CREATE DATABASE {name}")
        yield self.url(name)
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        self.run(f"SELECT pg_terminate_backend(pid) {others}; DROP SCHEMA IF EXISTS agent_tui CASCADE", name)
        self._idle.append(name)


@contextmanager
def cluster(durable=False):
    """`durable`: commits wait for the disk, as a benchmark's should."""
    # Not under pytest's folder, which is closed to other users and too long for a socket's path.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server = Cluster(folder)
        server.start(durable)
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with cluster() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(postgres):
    return postgres.url()


@pytest.fixture
def store_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
def shared_store(store_url, home):
    from agent_tui_sessions.postgres.store import PostgresStore

    with closing(PostgresStore(store_url, home)) as store:
        yield store


@pytest.fixture(params=["sqlite", "postgres"])
def any_store(request, monkeypatch, home):
    """Runs the test on each kind of store, which the product and its child processes then open too."""
    if request.param == "postgres":
        monkeypatch.setenv("AGENT_TUI_STORE", request.getfixturevalue("store_url"))
    with closing(chosen_store()) as store:
        yield store
