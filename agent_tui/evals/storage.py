"""Where evals keep their files, and how those are read and written."""

import asyncio
import difflib
import json
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.util.text import decode, one_line
from agent_tui_sandboxes.util.toml import parse_toml
from agent_tui_sessions.archives import atomic_write

VERSION = 1
MEGABYTE = 1_000_000
MOST_TOML_BYTES = 10 * MEGABYTE
MOST_JSON_BYTES = 500 * MEGABYTE
_MOST_PROBLEMS = 5


class Document(BaseModel):
    """The content of a TOML or JSON file that has a `version`."""

    file_kind: ClassVar[str]  # what messages call such a file


D = TypeVar("D", bound=Document)
M = TypeVar("M", bound=BaseModel)
P = ParamSpec("P")
T = TypeVar("T")


def read_text(path: Path, most_bytes: int) -> str:
    try:
        if path.stat().st_size > most_bytes or not path.is_file():
            raise UsageError(f"{path} must be a text file of at most {most_bytes // MEGABYTE} MB.")
        return decode(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def read_toml(path: Path, kind: type[D]) -> D:
    return _read(path, kind, "TOML", parse_toml, MOST_TOML_BYTES)


def read_json(path: Path, kind: type[D]) -> D:
    return _read(path, kind, "JSON", json.loads, MOST_JSON_BYTES)


def write_json(path: Path, document: BaseModel) -> None:
    write_text(path, document.model_dump_json(indent=1) + "\n")


def write_text(path: Path, text: str) -> None:
    """Writes atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def validated(source: str, kind: type[M], values: Mapping[str, Any], folder: Path | None = None) -> M:
    """Builds a `kind` from the values, or raises UsageError. Relative paths start from `folder`."""
    try:
        return kind.model_validate(values, context=folder)
    except ValidationError as error:
        problems = (f"{source}: {_explain(item, kind)}" for item in error.errors()[:_MOST_PROBLEMS])
        raise UsageError("\n".join(problems)) from error


def _read(path: Path, kind: type[D], syntax: str, parse: Callable[[str], Any], most_bytes: int) -> D:
    try:
        values = parse(read_text(path, most_bytes))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid {syntax}: {error}.") from error
    version = values.get("version") if isinstance(values, dict) else None
    if type(version) is not int or version < VERSION:
        raise UsageError(f"{path} is not a {kind.file_kind} file: it lacks `version` = {VERSION}.")
    if version > VERSION:
        raise UsageError(f"{path} has version {version}, which needs a later agent-tui. Upgrade it.")
    return validated(str(path), kind, values, path.absolute().parent)


def _explain(error: ErrorDetails, kind: type[BaseModel]) -> str:
    parts = [str(part + 1) if isinstance(part, int) else part for part in error["loc"] if part != "[key]"]
    key = one_line(".".join(parts))
    if error["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if error["type"] == "extra_forbidden":
        return f"`{key}` is not a key of this file. {_advice(parts, kind)}"
    if error["type"] == "list_type":
        return f"`{key}` must be a list. Put the value in brackets."
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    return f"`{key}`: {reason}." if key else f"{reason}."


def _advice(parts: list[str], kind: type[BaseModel]) -> str:
    if len(parts) > 1 and parts[-1] in kind.model_fields:
        return f"Move `{parts[-1]}` above the first [table] line."
    near = difflib.get_close_matches(parts[-1].lower(), kind.model_fields, n=1)
    return f"Did you mean `{near[0]}`?" if near else "Remove it."


def evals_folder(*names: str) -> Path:
    folder = paths.data_folder().resolve()
    for name in ("", "evals", *names):
        folder = folder / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@asynccontextmanager
async def scratch_in(parent: Path) -> AsyncIterator[Path]:
    parent.mkdir(mode=0o700, exist_ok=True)
    scratch = tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True)
    try:
        yield Path(scratch.name)
    finally:
        await in_thread(scratch.cleanup)


async def in_thread(work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    """Like `to_thread`, but cancelling waits for the work, so that its folder is not removed under it."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *arguments, **named))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)
