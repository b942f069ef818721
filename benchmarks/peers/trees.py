"""The repositories that the agents work in: the installed litellm package, once or several times over."""

import shutil
import subprocess
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from .agents import CACHE

LONG_FILE = "litellm/responses/streaming_iterator.py"  # about 4,000 lines


def repository(copies: int) -> Path:
    """Built on first use. The first copy is `litellm/`; no file of another has the same content."""
    folder = CACHE / f"litellm-{version('litellm')}-x{copies}.git"
    if folder.exists():
        return folder
    print(f"Building {folder}", flush=True)
    spec = find_spec("litellm")
    assert spec and spec.origin
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    for number in range(copies):
        copy = draft / f"litellm{number or ''}"
        shutil.copytree(Path(spec.origin).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for path in filter(Path.is_file, copy.rglob("*")) if number else ():
            with path.open("ab") as file:
                file.write(b"\n" * number)
    # With this threshold, `add` writes a pack, as a clone from a server has. `repack` adds the trees.
    options = [
        "core.bigFileThreshold=1",
        "gc.auto=0",
        "user.name=Benchmark",
        "user.email=benchmark@example.com",
    ]
    git = ["git", *(word for option in options for word in ("-c", option))]
    for words in ("init --quiet", "add .", "commit -m Start", "repack -d -q", "config core.bare true"):
        subprocess.run([*git, *words.split()], cwd=draft, check=True, stdout=subprocess.DEVNULL)
    (draft / ".git").rename(folder)
    shutil.rmtree(draft)
    return folder


def clone(source: Path, target: Path) -> None:
    subprocess.run(["git", "-c", "checkout.workers=0", "clone", "--quiet", source, target], check=True)
    subprocess.run(["sync", "--file-system", target], check=True)  # or the first agent would pay for it


def disk_use(folder: Path) -> dict[int, int]:
    """The bytes that each inode takes, so that a hard link to a known file can be told from a new file."""
    statuses = (path.lstat() for path in folder.rglob("*"))
    return {status.st_ino: status.st_blocks * 512 for status in statuses}
