"""Making, listing and commanding runs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from agent_tui.runs.records import RunStatus

from ..schemas import Approvals, Decision, NewRun, Resumption, Run, RunPage, Steering, run_of
from ..service import CallerRuns, CurrentService

router = APIRouter(prefix="/v1/runs", tags=["runs"])


@router.post(
    "", status_code=201, responses={200: {"model": Run, "description": "Made by an earlier request"}}
)
async def create_run(
    body: NewRun,
    user_runs: CallerRuns,
    service: CurrentService,
    response: Response,
    key: Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=200)] = None,
) -> Run:
    """Queues a run. For a day, the same `Idempotency-Key` and body give the same run."""
    service.require_open()
    record, is_new = await user_runs.create(body, key)
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"/v1/runs/{record.id}"
    return run_of(record)


@router.get("")
async def list_runs(
    user_runs: CallerRuns,
    status: RunStatus | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    before: str | None = None,
) -> RunPage:
    """The caller's runs, newest first."""
    records = user_runs.runs(status, limit + 1, before)
    runs = [run_of(record, brief=True) for record in records[:limit]]
    return RunPage(runs=runs, next=runs[-1].id if len(records) > limit else None)


@router.get("/{id}")
async def get_run(id: str, user_runs: CallerRuns) -> Run:
    """One run, with its result once it has ended."""
    return run_of(user_runs.get(id))


@router.post("/{id}/steer", status_code=202)
async def steer_run(id: str, body: Steering, user_runs: CallerRuns) -> Run:
    """Gives an active run a message, which reaches the model before its next step."""
    return run_of(await user_runs.steer(id, body.text))


@router.post("/{id}/cancel", status_code=202)
async def cancel_run(id: str, user_runs: CallerRuns) -> Run:
    """Stops an active run. Its work is kept, and it can be resumed."""
    return run_of(user_runs.cancel(id))


@router.post("/{id}/resume", status_code=202)
async def resume_run(
    id: str, user_runs: CallerRuns, service: CurrentService, body: Resumption | None = None
) -> Run:
    """Queues an ended run again."""
    service.require_open()
    return run_of(await user_runs.resume(id, body or Resumption()))


@router.get("/{id}/approvals")
async def list_approvals(id: str, user_runs: CallerRuns) -> Approvals:
    """The requests that wait for an answer, oldest first."""
    return Approvals(approvals=await user_runs.approvals(id))


@router.post("/{id}/approvals/{seq}", status_code=202)
async def decide(id: str, seq: int, body: Decision, user_runs: CallerRuns) -> Run:
    """Approves or rejects a request, or replies to a question."""
    return run_of(await user_runs.decide(id, seq, body))
