"""Builds a task's repository from its layers of files, and runs git for that. Blocking."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agent_tui_sandboxes.checkpoints.coverage import CACHES, DEPENDENCIES
from agent_tui_sandboxes.git.host_git import GitError, git_program, run_git
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.workspace import Workspace

from .errors import EvalError
from .storage import evals_folder
from .task import Edit, Layer, Task, Variant

_SECONDS = 1800
# No settings of the user's, and a fixed author and time: the same files make the same commit anywhere.
_NEUTRAL = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
    **{f"GIT_{who}_NAME": "agent-tui" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "eval@example.invalid" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_DATE": "2000-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")},
}
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
KEPT_SET = ".agent-tui/evals"  # where `eval add` puts tasks, which are no part of any task's repository


def build_start(task: Task, variant: Variant, root: Path) -> None:
    """Creates a repository with one commit, holding the files that the agent starts from."""
    source = task.repository
    init_repository(root)
    if source.url and source.commit:
        export_commit(source.url, source.commit, root)
    apply_layer(source, root, _excluded_paths(task))
    clear(root, KEPT_SET)
    apply_layer(Layer(files=variant.files), root)
    git(root, "add", "--all", "--force")
    git(root, "commit", "--quiet", "--allow-empty", "--message", "Initial commit")


def apply_layer(layer: Layer, root: Path, leaving_out: Sequence[Path] = ()) -> None:
    """Writes a layer's files and changes. Whatever is in a file's way is removed, so no link is followed."""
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
        git(root, "apply", "--whitespace=nowarn", feed=patch.encode())


def fingerprint(task: Task) -> str:
    """A hash of everything in the task that could change a result. Moving the set does not change it."""
    bare = {"folder", "url"}
    stated = task.model_dump_json(
        exclude={"tags": True, "solution": True, "repository": bare, "hidden": bare}, exclude_defaults=True
    )
    digest = hashlib.sha256(stated.encode())
    for layer, leaving_out in ((task.repository, _excluded_paths(task)), (task.hidden, [])):
        for name, path in _files_of(layer, leaving_out):
            digest.update(os.fsencode(f"\0{name}\0") + hashlib.sha256(content_of(path)).digest())
    return digest.hexdigest()[:16]


def content_of(path: Path) -> bytes:
    return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()


def files_in(folder: Path) -> list[str]:
    """The folder's files and links, except caches and what its `.gitignore` files exclude."""
    with tempfile.TemporaryDirectory(prefix="agent-tui-listing-") as scratch:
        init_repository(Path(scratch), bare=True)
        places = (f"--git-dir={scratch}", f"--work-tree={folder}")
        listed = names_in(git(folder, *places, "ls-files", "-z", "--others", "--exclude-standard"))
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


def _excluded_paths(task: Task) -> list[Path]:
    """The task's own files and set, which must not be copied if they lie in the repository's folder."""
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


def git(folder: Path, *arguments: str | Path, feed: bytes = b"", index: Path | None = None) -> bytes:
    """Runs git without the user's settings."""
    environment = {"PATH": os.environ.get("PATH", os.defpath), **_NEUTRAL}
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    return _run(folder, arguments, feed, environment)


def git_as_user(folder: Path, *arguments: str | Path) -> bytes:
    """Runs git with the user's settings, which a fetch needs for its credentials and proxies."""
    environment = {name: value for name, value in os.environ.items() if name not in _PLACES}
    return _run(folder, arguments, b"", environment | {"GIT_TERMINAL_PROMPT": "0"})


def init_repository(folder: Path, bare: bool = False) -> None:
    """Makes a repository that stores files byte for byte, and ignores caches and installed packages."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main", *(["--bare"] if bare else []))
    info = folder / ("info" if bare else ".git/info")
    info.mkdir(exist_ok=True)
    (info / "attributes").write_text("* -text -ident -filter -working-tree-encoding\n")
    (info / "exclude").write_text("".join(f"{name}\n" for name in (*CACHES, *DEPENDENCIES, ".DS_Store")))


def names_in(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def as_feed(names: list[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))


def _run(folder: Path, arguments: tuple[str | Path, ...], feed: bytes, environment: dict[str, str]) -> bytes:
    command = ["-c", "gc.auto=0", "-c", "maintenance.auto=false", *map(str, arguments)]
    try:
        program = git_program(Workspace(folder, folder))
        # Ctrl+C must stop the evaluation, not count as a failure of git.
        return run_git(
            program, command, folder, _SECONDS, feed=feed, environment=environment, own_session=True
        )
    except GitError as error:
        raise EvalError(
            Redactor.from_environment().redact(os.fsencode(str(error)).decode(errors="replace"))
        ) from error


def export_commit(url: str, commit: str, target: Path) -> None:
    """Writes the commit's files, and nothing of its history: later commits may hold the answer."""
    cache = evals_folder("sources") / hashlib.sha256(url.encode()).hexdigest()[:16]
    with cache.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "info" / "exclude").exists():
            init_repository(cache, bare=True)
        if not _has(cache, commit):
            _fetch(cache, url, commit)
    with tempfile.TemporaryDirectory(prefix="agent-tui-index-") as scratch:
        places = (f"--git-dir={cache}", f"--work-tree={target}")
        git(target, *places, "read-tree", "--reset", "-u", commit, index=Path(scratch, "index"))


def _fetch(cache: Path, url: str, commit: str) -> None:
    fetch = (f"--git-dir={cache}", "fetch", "--quiet", "--no-tags")
    # Not every server hands out a single commit, and none by a shortened hash.
    with suppress(EvalError):
        git_as_user(cache, *fetch, "--depth=1", "--", url, f"{commit}:refs/kept/{commit}")
        return
    deepen = ["--unshallow"] if (cache / "shallow").exists() else []
    git_as_user(cache, *fetch, *deepen, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    if not _has(cache, commit):
        raise EvalError(f"The task's repository has no commit {commit}.")


def _has(cache: Path, commit: str) -> bool:
    found = git(cache, f"--git-dir={cache}", "cat-file", "--batch-check", feed=f"{commit}^{{tree}}".encode())
    return b" tree " in found
