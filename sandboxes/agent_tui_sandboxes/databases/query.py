"""Hands a statement to a child process. The drivers are imported only there."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..capabilities import Capabilities
from ..errors import SandboxError
from ..files.handle import Files
from ..util.child_process import ChildTimeout, Task, needs_extra, run_in_child
from ..workspace import Workspace
from .statements import Statement

_START_SECONDS = 15  # to start and connect. The database itself keeps the statement's limit.


async def query_sqlite(files: Files, path: str, statement: Statement) -> str:
    async with files.hold(path, writing=statement.write) as held:
        request = {"folder": held.folder, "name": held.name}
        return await _run(_on_sqlite, request, statement, held.folder)


async def query_postgres(url: str, statement: Statement) -> str:
    return await _run(_on_postgres, {"url": url}, statement)


async def locate_configured_file(files: Files, configured: str) -> tuple[str, Files | None]:
    """Resolves the path of a database file named in the user's settings.

    If it is outside the workspace, also returns a file handle that reaches only that file.
    """

    def work() -> tuple[str, Files | None]:
        path = Path(os.path.normpath(files.workspace.root / os.path.expanduser(configured)))
        # The agent could replace any part of the path that is inside the workspace with a link.
        on_the_way = [Path(os.path.realpath(part)) for part in (path, *path.parents)]
        if any(map(files.workspace.contains, on_the_way)):
            return str(path), None
        place = on_the_way[0]
        capabilities = Capabilities(place.parent, read=(place,), write=(place,))
        return str(place), Files(Workspace(place.parent, place.parent), capabilities, lambda _: False)

    return await asyncio.to_thread(work)


async def _run(task: Task, request: Mapping[str, Any], statement: Statement, *fds: int) -> str:
    request = {**request, "statement": asdict(statement)}
    try:
        return str(await run_in_child(task, request, seconds=statement.seconds + _START_SECONDS, fds=fds))
    except ChildTimeout as error:
        doubt = " Check whether it took effect before you repeat it." if statement.write else ""
        raise SandboxError(f"{error}{doubt}") from None


def _on_sqlite(request: Mapping[str, Any], _: bytes) -> str:
    from . import sqlite

    os.fchdir(request["folder"])
    return sqlite.run(request["name"], Statement(**request["statement"]))


def _on_postgres(request: Mapping[str, Any], _: bytes) -> str:
    try:
        from . import postgres
    except ImportError:
        raise needs_extra("postgres") from None
    return postgres.run(request["url"], Statement(**request["statement"]))
