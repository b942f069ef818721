"""Builds a task's repository, and lays files over one. All of it blocks."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import git
from .errors import EvalError
from .git import export_commit
from .task import Edit, Layer, Task, Variant

KEPT_SET = ".agent-tui/evals"  # where `eval add` puts tasks, which are no part of any task's repository


def build_start(task: Task, variant: Variant, root: Path) -> None:
    """A new repository of one commit, with the files that the agent starts from."""
    source = task.repository
    git.init_repository(root)
    if source.url and source.commit:
        export_commit(source.url, source.commit, root)
    apply_layer(source, root, _kept_out(task))
    clear(root, KEPT_SET)
    apply_layer(Layer(files=variant.files), root)
    git.git(root, "add", "--all", "--force")
    git.git(root, "commit", "--quiet", "--allow-empty", "--message", "Initial commit")


def apply_layer(layer: Layer, root: Path, leaving_out: Sequence[Path] = ()) -> None:
    """Whatever is in a file's way is removed, so nothing is written through a link."""
    for name, source in _files_of(layer, leaving_out):
        shutil.copy(source, prepare_path(root, name), follow_symlinks=False)
    for name in layer.remove:
        clear(root, name)
    for name, text in layer.files.items():
        was_executable = (root / name).is_file() and os.access(root / name, os.X_OK)
        path = prepare_path(root, name)
        path.write_bytes(text.encode())
        path.chmod(0o755 if was_executable or text.startswith("#!") else 0o644)
    for edit in layer.edits:
        _edit(root, edit)
    if layer.patch.strip():
        patch = layer.patch if layer.patch.endswith("\n") else layer.patch + "\n"
        git.git(root, "apply", "--whitespace=nowarn", feed=patch.encode())


def fingerprint(task: Task) -> str:
    """Changes with anything that could change a result, and not with where the set lies."""
    bare = {"folder", "url"}
    stated = task.model_dump_json(
        exclude={"tags": True, "solution": True, "repository": bare, "hidden": bare}, exclude_defaults=True
    )
    digest = hashlib.sha256(stated.encode())
    for layer, leaving_out in ((task.repository, _kept_out(task)), (task.hidden, [])):
        for name, path in _files_of(layer, leaving_out):
            digest.update(os.fsencode(f"\0{name}\0") + hashlib.sha256(content_of(path)).digest())
    return digest.hexdigest()[:16]


def content_of(path: Path) -> bytes:
    return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()


def files_in(folder: Path) -> list[str]:
    """Its files and links, less what its own `.gitignore` files name and what tools leave behind."""
    with tempfile.TemporaryDirectory(prefix="agent-tui-listing-") as scratch:
        git.init_repository(Path(scratch), bare=True)
        places = (f"--git-dir={scratch}", f"--work-tree={folder}")
        listed = git.names_in(git.git(folder, *places, "ls-files", "-z", "--others", "--exclude-standard"))
    # git names a repository inside another as one folder.
    nested = [name + inner for name in listed if name.endswith("/") for inner in files_in(folder / name)]
    return sorted([*(name for name in listed if not name.endswith("/")), *nested])


def prepare_path(root: Path, name: str) -> Path:
    path = root
    for part in name.split("/")[:-1]:
        path /= part
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
            path.mkdir()
    clear(root, name)
    return root / name


def clear(root: Path, name: str) -> None:
    path = root / name
    if not _is_reached_directly(root, name):
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _is_reached_directly(root: Path, name: str) -> bool:
    return (root / name).parent.resolve() == (root.resolve() / name).parent


def _kept_out(task: Task) -> list[Path]:
    """A repository's folder may hold the task itself, or its whole set."""
    folder = task.repository.folder
    around = task.path.parents[: 2 if task.path.name == "task.toml" else 1] if task.path else ()
    inside = [place for place in around if folder and folder in place.parents]
    return [*task.answers, *inside]


def _files_of(layer: Layer, leaving_out: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    if layer.folder:
        for name in files_in(layer.folder):
            if not any(map((layer.folder / name).is_relative_to, leaving_out)):
                yield name, layer.folder / name


def _edit(root: Path, edit: Edit) -> None:
    path = root / edit.path
    if path.is_symlink() or not path.is_file() or not _is_reached_directly(root, edit.path):
        raise EvalError(f"The task edits {edit.path}, which is not a file of its repository.")
    content = path.read_bytes()
    if (count := content.count(edit.old.encode())) != 1:
        raise EvalError(f"The `old` text of an edit occurs {count} times in {edit.path}. It must occur once.")
    path.write_bytes(content.replace(edit.old.encode(), edit.new.encode()))
