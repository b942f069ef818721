"""For whoever runs the service: health, readiness and metrics."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ..schemas import Health
from ..service import TheService

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def get_health() -> Health:
    """The process answers."""
    return Health(status="ok")


@router.get("/readyz")
async def get_readiness(service: TheService) -> Health:
    """The service takes runs, and its store answers."""
    service.require_open()
    await asyncio.to_thread(service.ledger.store.query, "SELECT 1 FROM runs LIMIT 1")
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(service: TheService) -> Response:
    """For Prometheus."""
    return Response(service.metrics.text(service.ledger.counts()), media_type=CONTENT_TYPE_LATEST)
