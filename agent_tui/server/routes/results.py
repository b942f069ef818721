"""What a run leaves: its patch, its log and its exports."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from agent_tui.history.export.files import export_session
from agent_tui_sessions.store import Store

from ..errors import Refusal
from ..schemas import MAX_SEQ, EventPage
from ..service import CallerRuns, CurrentService

router = APIRouter(prefix="/v1/runs", tags=["results"])

PATCH = "text/x-diff"
_FORMATS = {
    "markdown": (".md", "text/markdown"),
    "html": (".html", "text/html"),
    "bundle": (".zip", "application/zip"),
}


def _answers_with(*media_types: str) -> dict[str, Any]:
    content = {name: {"schema": {"type": "string", "format": "binary"}} for name in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


@router.get("/{id}/patch", **_answers_with(PATCH))
async def get_patch(id: str, user_runs: CallerRuns, service: CurrentService) -> Response:
    """The changes as of when the run last stopped or waited, for `git apply`. Empty if there are none."""
    patch = await asyncio.to_thread(service.ledger.patch, user_runs.get(id).id)
    return Response(patch, media_type=PATCH)


@router.get("/{id}/log")
async def get_log(
    id: str,
    user_runs: CallerRuns,
    service: CurrentService,
    after: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
) -> EventPage:
    """The stored events whose `seq` is above `after`."""
    events = await asyncio.to_thread(service.ledger.store.events, user_runs.get(id).id, after)
    return EventPage(events=events[:limit], next=after + limit if len(events) > limit else None)


@router.get("/{id}/export", **_answers_with(*(media_type for _, media_type in _FORMATS.values())))
async def export_run(
    id: str,
    user_runs: CallerRuns,
    service: CurrentService,
    format: Literal["markdown", "html", "bundle"] = "markdown",
) -> Response:
    """The session as a document, or as a bundle for `agent-tui sessions import`."""
    if not service.ledger.store.has(user_runs.get(id).id):
        raise Refusal("conflict", "The run has no session: it has not begun, or the session was deleted.")
    suffix, media_type = _FORMATS[format]
    file = await asyncio.to_thread(_exported, service.ledger.store, id, suffix)
    headers = {
        "Content-Disposition": f'attachment; filename="{id}{suffix}"',
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }
    return StreamingResponse(_pieces(file), headers=headers, media_type=media_type)


def _exported(shared: Store, run_id: str, suffix: str) -> BinaryIO:
    """The file has no name any more, so nothing is left behind however the download ends."""
    with (
        closing(shared.reopened()) as store,
        tempfile.TemporaryDirectory(".export", dir=store.folder) as folder,
    ):
        path = Path(folder, run_id + suffix)
        export_session(store, store.find(run_id), path)
        return path.open("rb")


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(2**18):
            yield piece
