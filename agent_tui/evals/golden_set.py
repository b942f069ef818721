"""Finds and reads the tasks of a golden set, and variants."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

from agent_tui.config import paths, sources
from agent_tui.errors import UsageError

from .storage import read_toml
from .task import Task, Variant

SHIPPED = paths.golden_folder()
STARTER = SHIPPED / "starter"
TASK_FILE = "task.toml"
PLAIN_VARIANT = "default"
_NAME = re.compile(r"\w[\w .+-]{0,99}")


def set_named(name: str | None) -> Path:
    """The path of a set. The user's own file or folder wins over a shipped set of the same name."""
    if name == STARTER.name and not Path(name).exists():
        return STARTER
    return Path(name or SHIPPED)


def load_set(place: Path = SHIPPED) -> list[Task]:
    """Loads the tasks, sorted by name, from a set's folder, a task's folder or a task's file."""
    tasks: dict[str, Task] = {}
    for path in _task_files(place.expanduser().resolve()):
        task = load_task(path)
        if other := tasks.get(task.name.lower()):
            raise UsageError(f"{other.path} and {path} are both the task {task.name}. Rename one.")
        tasks[task.name.lower()] = task
    if not tasks:
        raise UsageError(f"{place} holds no task. A task is a file NAME.toml or NAME/{TASK_FILE} in it.")
    return [tasks[name] for name in sorted(tasks)]


def load_task(path: Path) -> Task:
    name = checked_name(path.parent.name if path.name == TASK_FILE else path.stem)
    try:
        task = read_toml(path, Task).named(name, path.resolve())
    except UsageError as error:
        if _is_variant(path):
            advice = f"Move it out of the set, such as into {path.parent / 'variants'}."
            raise UsageError(f"{path} is a variant, not a task. {advice}") from error
        raise
    if not (task.checks or task.answer or task.rubric):
        raise UsageError(f"{path}: nothing would grade this task. Give it `checks`, `answer` or `rubric`.")
    return task


def load_variant(place: str) -> Variant:
    if place == PLAIN_VARIANT:
        return Variant()
    path = Path(place).expanduser().resolve()
    variant = read_toml(path, Variant).named(checked_name(path.stem), path)
    sources.checked(f"{path} [settings]", variant.settings)
    if "model" in variant.settings:
        raise UsageError(f"{path}: a variant is run with every model. Name the model with --model.")
    return variant


def select_tasks(tasks: Sequence[Task], names: Sequence[str], tags: Sequence[str] = ()) -> list[Task]:
    """The tasks that match any of the names, which may be globs, and have any of the tags."""
    for name in names:
        if not fnmatch.filter((task.name for task in tasks), name):
            raise UsageError(f"No task is called {name}. There are: {_some([it.name for it in tasks])}.")
    named = [it for it in tasks if not names or any(fnmatch.fnmatch(it.name, name) for name in names)]
    for tag in tags:
        if not any(tag in task.tags for task in named):
            known = sorted({tag for task in named for tag in task.tags})
            raise UsageError(f"No task has the tag {tag}. There are: {_some(known) or 'none'}.")
    return [task for task in named if not tags or set(tags) & set(task.tags)]


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UsageError(f"{name!r} cannot be a name. Use up to 100 letters, digits, spaces and . + - _")
    return name


def _is_variant(path: Path) -> bool:
    try:
        return read_toml(path, Variant).model_fields_set != {"version"}
    except UsageError:
        return False


def _task_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    if not place.is_dir():
        raise UsageError(f"{place} does not exist. Name a folder of tasks, or none for the shipped set.")
    if (place / TASK_FILE).is_file():
        return [place / TASK_FILE]
    found = [*place.glob("*.toml"), *place.glob(f"*/{TASK_FILE}")]
    # Skip the hidden files that editors and macOS leave.
    return sorted(path for path in found if not path.relative_to(place).parts[0].startswith("."))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:30]) + (", ..." if names[30:] else "")
