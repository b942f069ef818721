"""Turns the agent's changes into a patch, and applies that to a clean copy for grading. Blocking."""

import posixpath
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui.extensions.checks.changed_tests import is_test_path

from .layers import as_feed, clear, git, names_in

# Besides tests and their settings: what decides how tests are found and run, or is loaded ahead of them.
_PROTECTED = GitIgnoreSpec.from_lines(
    [
        *("pyproject.toml", "setup.cfg", "setup.py", "sitecustomize*", "usercustomize*", "pyvenv.cfg"),
        *("*.pth", "*.pyc", "*.dist-info/", "*.egg-info/", "__pycache__/", ".venv/", ".python-version"),
        *("run[-_]test*", "runtests*", "check.sh"),
        *("package.json", ".npmrc", "node_modules/", "node.config.json"),
        *("Makefile", "makefile", "GNUmakefile", "justfile", "CMakeLists.txt", "Rakefile", ".proverc"),
        *("go.mod", "go.work", "Cargo.toml", "build.rs", ".cargo/", "pom.xml", "build.gradle*"),
    ]
)
_RUNNER_MODULES = {*sys.stdlib_module_names, "pytest", "_pytest", "pluggy", "py", "iniconfig", "packaging"}
_LINK_MODE = "120000"


@dataclass(frozen=True)
class _Change:
    path: str
    mode: str
    status: str  # git's letter: A for added, D for deleted, ...


def snapshot(root: Path) -> str:
    """The id of a tree with the files as they are now, less the ignored ones."""
    index = root / ".git" / "eval-index"
    if not index.exists():
        shutil.copy2(root / ".git" / "index", index)
    tracked = names_in(git(root, "ls-files", "-z", "--cached", index=index))
    new = names_in(git(root, "ls-files", "-z", "--others", "--exclude-standard", index=index))
    # `git add` would look into a repository that the agent has made, whose settings can name programs.
    files = [name for name in (*tracked, *new) if _is_file_or_link(root, name)]
    gone = sorted(set(tracked) - set(files))
    git(root, "update-index", "--force-remove", "-z", "--stdin", feed=as_feed(gone), index=index)
    git(root, "update-index", "--add", "--replace", "-z", "--stdin", feed=as_feed(files), index=index)
    return git(root, "write-tree", index=index).decode().strip()


def changes_since(root: Path, before: str) -> bytes:
    return git(root, "diff-tree", "-r", "--no-renames", "--patch", "--binary", before, snapshot(root))


def apply_unprotected(root: Path, patch: bytes, patterns: Sequence[str]) -> list[str]:
    """Applies the patch, and returns the protected files that it skipped.

    These are files such as tests, with which a pass could be faked.
    """
    if not patch:
        return []
    before = snapshot(root)
    index = root / ".git" / "eval-index"
    git(root, "apply", "--cached", "--whitespace=nowarn", feed=patch, index=index)
    fields = names_in(git(root, "diff-index", "--cached", "--no-renames", "-z", before, index=index))
    pairs = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
    changes = [_Change(path, facts[1], facts[4]) for facts, path in pairs]

    own = GitIgnoreSpec.from_lines(patterns)
    dropped = {change.path for change in changes if _is_protected(change, own)}
    # A file must not take the place of a folder that holds protected ones.
    folders = {str(folder) for path in dropped for folder in Path(path).parents}
    dropped |= {change.path for change in changes if change.path in folders and change.status != "D"}
    kept = [change for change in changes if change.path not in dropped]
    for change in kept:
        clear(root, change.path)
    written = [change.path for change in kept if change.status != "D"]
    git(root, "checkout-index", "--force", "-z", "--stdin", feed=as_feed(written), index=index)
    return sorted(dropped)


def _is_file_or_link(root: Path, name: str) -> bool:
    path = root / name
    return path.parent.resolve() == path.parent and (path.is_symlink() or path.is_file())


def _is_protected(change: _Change, own: GitIgnoreSpec) -> bool:
    stated = own.check_file(change.path).include
    if stated is not None:
        return stated
    # A link could lead to a graded file, such as the expected output.
    is_link = change.mode == _LINK_MODE
    return is_link or is_test_path(change.path) or _PROTECTED.match_file(change.path) or _shadows(change)


def _shadows(change: _Change) -> bool:
    """Whether Python would import this new file in place of a test, or of a part of the test runner."""
    if change.status != "A" or not change.path.endswith((".py", ".so")):
        return False
    folder, _, name = change.path.rpartition("/")
    stem = name.partition(".")[0]
    module = folder if stem == "__init__" else posixpath.join(folder, stem)
    return module.removeprefix("src/") in _RUNNER_MODULES or is_test_path(f"{module}.py")
