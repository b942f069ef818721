"""For whoever runs the service: health, readiness and metrics."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ..errors import Refusal
from ..schemas import Health
from ..service import CurrentService

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def get_health() -> Health:
    """The process answers."""
    return Health(status="ok")


@router.get("/readyz")
async def get_readiness(service: CurrentService) -> Health:
    """The service takes runs, and its store answers."""
    service.require_open()
    await asyncio.to_thread(service.ledger.store.query, "SELECT 1 FROM runs LIMIT 1")
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request, service: CurrentService) -> Response:
    """For Prometheus."""
    if request.state.caller.user not in service.config.metrics_users:
        raise Refusal(
            "forbidden", "Metrics count all users' runs. The operator can add you to `metrics_users`."
        )
    return Response(service.metrics.text(service.ledger.counts()), media_type=CONTENT_TYPE_LATEST)
