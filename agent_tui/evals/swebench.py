"""SWE-bench: its instances as tasks, and an evaluation's patches as its predictions."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from agent_tui.errors import UsageError

from .golden_set import checked_name
from .run_log import RunLog
from .storage import MOST_JSON_BYTES, read_text, validated, write_text
from .task import Task

_NOT_SPACE = re.compile(r"\S")
_PROMPT = """\
Resolve this issue in the repository {repo}. Change its source; tests of the fix are added later by others. \
Its dependencies may not be installed.

<issue>
{statement}
</issue>"""


class Instance(BaseModel):
    """The fields that we read from an instance. Its patch, tests and hints would give the answer away."""

    instance_id: str
    repo: Annotated[str, Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")]
    base_commit: Annotated[str, Field(pattern=r"^[0-9a-f]{7,40}$")]
    problem_statement: Annotated[str, Field(min_length=1)]


def load(path: Path, repositories: str) -> list[Task]:
    """Reads SWE-bench instances as tasks.

    `repositories` is a git URL or a folder, in which {repo} stands for `owner/name`.
    """
    tasks: dict[str, Task] = {}
    for where, values in _entries(path):
        if not isinstance(values, dict):
            raise UsageError(f"{where}: an instance is an object with `instance_id`, `repo` and so on.")
        instance = validated(where, Instance, values)
        if instance.instance_id in tasks:
            raise UsageError(f"{where}: {instance.instance_id} occurs twice. Remove one.")
        tasks[instance.instance_id] = _task(instance, repositories).named(
            checked_name(instance.instance_id), path
        )
    if not tasks:
        raise UsageError(f"{path} holds no instance.")
    return list(tasks.values())


def write_predictions(run_log: RunLog, path: Path) -> int:
    """Writes a prediction for each finished attempt, and returns how many.

    The file's suffix chooses between JSON and JSON Lines.
    """
    predictions = [
        {
            "instance_id": trial.task,
            "model_name_or_path": f"agent-tui__{trial.model}",
            "model_patch": run_log.patch(trial).decode(errors="replace"),
        }
        for trial in run_log.trials
        if trial.attempt
    ]
    as_lines = path.suffix.lower() == ".jsonl"
    write_text(path, "".join(f"{json.dumps(it)}\n" for it in (predictions if as_lines else [predictions])))
    return len(predictions)


def _task(instance: Instance, repositories: str) -> Task:
    statement = instance.problem_statement.replace("\0", "\ufffd")
    prompt = _PROMPT.format(repo=instance.repo, statement=statement)
    task = Task.model_validate({"prompt": prompt, "repository": {}})
    # Not validated, since a local mirror need hold only the repositories of the chosen instances.
    source = {"url": repositories.replace("{repo}", instance.repo), "commit": instance.base_commit}
    return task.model_copy(update={"repository": task.repository.model_copy(update=source)})


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() in (".parquet", ".arrow"):
        raise UsageError(f"{path} is not JSON. Save the data set with `to_json` of the `datasets` package.")
    try:
        documents = list(_documents(read_text(path, MOST_JSON_BYTES)))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is neither JSON nor JSON Lines: {error}.") from error
    instances = (
        it for document in documents for it in (document if isinstance(document, list) else [document])
    )
    for number, values in enumerate(instances, 1):
        yield f"{path}, instance {number}", values


def _documents(text: str) -> Iterator[Any]:
    """Parses consecutive JSON values, whether each takes one line or several."""
    decoder, position = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document
