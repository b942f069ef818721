"""A throwaway PostgreSQL cluster that listens only on a socket in its own folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

PASSWORD = "Tr0ub4dor@and/3-k9"


def _programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        stop = pytest.fail if os.environ.get("REQUIRE_SANDBOXES") else pytest.skip
        stop("PostgreSQL's initdb is not installed")
    return Path(found).resolve().parent


def _wait_for(url, server):
    while server.poll() is None:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            time.sleep(0.05)
    pytest.fail("PostgreSQL did not start")


@pytest.fixture(scope="session")
def postgres_url():
    """That of a superuser, whom no privilege holds back."""
    programs = _programs()
    # Not under pytest's folder, which is closed to other users and too long for a socket's path.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        how = {"cwd": folder}
        if os.geteuid() == 0:  # as whom the server refuses to run
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        options = ["-U", "boss", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", "-D", "data", *options], check=True, **how)
        command = [programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder, "-p", "5432"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **how) as server:
            try:
                url = f"postgresql://boss:{quote(PASSWORD, safe='')}@/postgres?host={folder}&port=5432"
                _wait_for(url, server)
                yield url
            finally:
                server.send_signal(signal.SIGINT)
