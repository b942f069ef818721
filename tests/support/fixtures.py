import subprocess
import threading

import pytest

from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.sqlite import SqliteStore


class Repo:
    """A git repository with a space in its path."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.org")

    @property
    def workspace(self):
        return Workspace.around(self.path)

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.path, text=True)

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "Add files")

    def read(self, name):
        return (self.path / name).read_bytes()

    def has(self, name):
        return (self.path / name).exists()


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path.resolve() / "my repo")
    repo.commit({"README.md": "# Sample\n"})
    return repo


@pytest.fixture
def store(home):
    store = SqliteStore(home)
    yield store
    store.close()


@pytest.fixture
def no_sandbox(tmp_path):
    """Hides Docker and bubblewrap. Calling it brings them back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
        patch.setattr("agent_tui_sandboxes.backends.bwrap.host_program", lambda *_: None)
        yield patch.undo


@pytest.fixture
def slow_saving(monkeypatch):
    """Ignored folders of over ten files are saved in the background, and only once this event is set."""
    from agent_tui_sandboxes.checkpoints import coverage
    from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints

    may_save, save = threading.Event(), Checkpoints._save_the_rest
    monkeypatch.setattr(coverage, "AT_ONCE", coverage.AT_ONCE._replace(files=10))
    monkeypatch.setattr(Checkpoints, "_save_the_rest", lambda *given: may_save.wait(60) and save(*given))
    yield may_save
    may_save.set()
