"""How long `@` completion takes in a workspace of 50,000 files."""

import tempfile
import time
from pathlib import Path

from agent_tui.ui.prompt.completion import MAX_FILES_OFFERED, FileIndex
from agent_tui_sandboxes.workspace import Workspace

FILES = 50_000
QUERIES = ("", "file_4", "pkg12/mod3/file_7", "p12m3f7", "no such name")


def fill(root: Path) -> None:
    (root / ".gitignore").write_text("build/\n*.pyc\n")
    for number in range(FILES):
        folder = root / f"pkg{number // 1000}" / f"mod{number // 50 % 20}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file_{number % 50}.py").touch()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        index = FileIndex(Workspace.around(Path(folder)))
        started = time.perf_counter()
        index.refresh()
        print(f"listing {FILES:,} files: {(time.perf_counter() - started) * 1000:.0f} ms")
        for query in QUERIES:
            started = time.perf_counter()
            found = index.search(query, MAX_FILES_OFFERED)
            print(f"{query!r}: {len(found)} offered in {(time.perf_counter() - started) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
