"""Times the scan for secret files, redaction, and listing and searching a large store."""

import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.search import search
from agent_tui_sessions.sqlite import SqliteStore
from agent_tui_sessions.store import SessionInfo, new_id


def report(what: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(f"{what}: {min(times) * 1000:.0f} ms")


def time_scan(root: Path) -> None:
    for number in range(1000):
        folder = root / f"package{number // 50}" / f"module{number}"
        folder.mkdir(parents=True)
        for name in range(50):
            (folder / f"file_{name}.py").touch()
    subprocess.run(["git", "init", "-q", root], check=True)
    subprocess.run(["git", "-C", root, "add", "-A"], check=True)
    (root / ".env").write_text("TOKEN=1")

    def scanned() -> SecretFiles:
        secrets = SecretFiles(Workspace.around(root), lambda _: False, lambda _: False)
        secrets.find([root])
        return secrets

    report("find the secrets among 50,000 files", lambda: scanned().close())
    secrets = scanned()
    report("look again, 100 times", lambda: [secrets.find([root]) for _ in range(100)])


def time_store(folder: Path, source: str) -> None:
    store = SqliteStore(folder)
    project = store.project_at(folder)
    texts = [source[start : start + 500] for start in range(0, 1_000_000, 500)]
    for number in range(1000):
        info = SessionInfo(new_id(), project, status="done")
        store.save(info)
        events = [UserMessage(seq=seq, text=texts[(number * 50 + seq) % len(texts)]) for seq in range(1, 51)]
        store.insert_events(info.id, events)
    report("list 1,000 sessions", store.sessions)
    report("search 50,000 events (25 MB) for two words", lambda: search(store, "socket timeout"))
    report("the same for two letters", lambda: search(store, "se"))


def main() -> None:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(file.read_text("utf-8", "replace") for file in files)[:1_000_000]
    report("redact 1 MB of source", lambda: Redactor(["a-known-key-1234"]).redact(source))
    with tempfile.TemporaryDirectory() as folder:
        time_scan(Path(folder, "tree").resolve())
        time_store(Path(folder, "store"), source)


if __name__ == "__main__":
    main()
