"""A throwaway Redis that listens only on a socket in its own folder, and real workers beside it.

Benchmarks use them too: `with redis_server() as redis, Workers(folder, store_url, redis.url) as workers`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.command_line import wait_until

ROOT = Path(__file__).parents[2]


class Redis:
    def __init__(self, folder):
        self._socket = Path(folder, "redis.sock")
        self.url = f"redis+socket://{self._socket}"

    def start(self):
        """Empty, since it saves nothing."""
        command = ["redis-server", "--port", "0", "--unixsocket", self._socket, "--save", ""]
        self._server = subprocess.Popen(command, cwd=self._socket.parent, stdout=subprocess.DEVNULL)
        wait_until(self._socket.exists)

    def stop(self):
        self._server.kill()
        self._server.wait()
        self._socket.unlink(missing_ok=True)

    def client(self):
        import redis

        return redis.Redis(unix_socket_path=str(self._socket))


@contextmanager
def redis_server():
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("REQUIRE_SANDBOXES") else pytest.skip)("redis-server is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # pytest's is too long for a socket's path
        server = Redis(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Workers:
    """Each has a data folder of its own, as on a machine of its own. Those left over are killed."""

    def __init__(self, folder, store_url, broker_url):
        self._folder = folder
        self._variables = {"AGENT_TUI_STORE": store_url, "AGENT_TUI_BROKER": broker_url}
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def start(self, name, *arguments, environment=None, module="agent_tui"):
        """The module `tests.support.obedient` spares it litellm's start."""
        self._folder.mkdir(exist_ok=True)
        variables = self._variables | {"AGENT_TUI_HOME": str(self._folder / name)} | (environment or {})
        with open(self._folder / f"{name}.log", "ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", module, "worker", *arguments],
                cwd=ROOT,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def worktrees(self, name):
        return [path for path in self._folder.glob(f"{name}-worktrees/runs/*") if path.is_dir()]


@pytest.fixture
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture
def workers(tmp_path, store_url, redis):
    with Workers(tmp_path / "workers", store_url, redis.url) as started:
        yield started
