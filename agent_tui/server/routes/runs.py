"""Making, listing and commanding runs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from agent_tui.runs.records import RunStatus

from ..schemas import Approvals, Decision, NewRun, Resumption, Run, RunPage, Steering, run_of
from ..service import TheDesk, TheService

router = APIRouter(prefix="/v1/runs", tags=["runs"])


@router.post(
    "", status_code=201, responses={200: {"model": Run, "description": "Made by an earlier request"}}
)
async def create_run(
    body: NewRun,
    desk: TheDesk,
    service: TheService,
    response: Response,
    key: Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=200)] = None,
) -> Run:
    """Queues a run. For a day, the same `Idempotency-Key` and body give the same run."""
    service.require_open()
    record, is_new = await desk.create(body, key)
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"/v1/runs/{record.id}"
    return run_of(record)


@router.get("")
async def list_runs(
    desk: TheDesk,
    status: RunStatus | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    before: str | None = None,
) -> RunPage:
    """The caller's runs, newest first."""
    records = desk.runs(status, limit + 1, before)
    runs = [run_of(record, brief=True) for record in records[:limit]]
    return RunPage(runs=runs, next=runs[-1].id if len(records) > limit else None)


@router.get("/{id}")
async def get_run(id: str, desk: TheDesk) -> Run:
    """One run, with its result once it has ended."""
    return run_of(desk.get(id))


@router.post("/{id}/steer", status_code=202)
async def steer_run(id: str, body: Steering, desk: TheDesk) -> Run:
    """Gives an active run a message, which reaches the model before its next step."""
    return run_of(await desk.steer(id, body.text))


@router.post("/{id}/cancel", status_code=202)
async def cancel_run(id: str, desk: TheDesk) -> Run:
    """Stops an active run. Its work is kept, and it can be resumed."""
    return run_of(desk.cancel(id))


@router.post("/{id}/resume", status_code=202)
async def resume_run(id: str, desk: TheDesk, service: TheService, body: Resumption | None = None) -> Run:
    """Queues an ended run again."""
    service.require_open()
    return run_of(await desk.resume(id, body or Resumption()))


@router.get("/{id}/approvals")
async def list_approvals(id: str, desk: TheDesk) -> Approvals:
    """The requests that wait for an answer, oldest first."""
    return Approvals(approvals=await desk.approvals(id))


@router.post("/{id}/approvals/{seq}", status_code=202)
async def decide(id: str, seq: int, body: Decision, desk: TheDesk) -> Run:
    """Approves or rejects a request, or replies to a question."""
    return run_of(await desk.decide(id, seq, body))
