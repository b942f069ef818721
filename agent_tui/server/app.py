"""Builds the FastAPI application and its OpenAPI schema."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agent_tui.runs.records import NoSuchRun, WrongState
from agent_tui.util.text import one_line

from . import dashboard
from .errors import ErrorBody, Refusal
from .metrics import MetricsMiddleware
from .middleware import GUARDED, RequestChecks
from .routes import ROUTERS
from .service import Service

_MODELS = "#/components/schemas/"
_SERVER_SENT_EVENT = {
    "type": "object",
    "required": ["data"],
    "properties": {
        "id": {"type": "string", "description": "The `seq` of a stored event"},
        "data": {
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": {"$ref": f"{_MODELS}Frame"},
        },
    },
}
_SHOWN_FAULTS = 5
_REFUSED = (
    Refusal,
    HTTPException,
    RequestValidationError,
    WebSocketRequestValidationError,
    NoSuchRun,
    WrongState,
)


class DescribedApi(FastAPI):
    """FastAPI, with what it cannot infer added to the schema: tokens, errors and the event stream."""

    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        _describe_auth_and_errors(schema)
        stream = schema["paths"]["/v1/runs/{id}/events"]["get"]["responses"]["200"]
        stream["content"] = {"text/event-stream": {"schema": _SERVER_SENT_EVENT}}
        for model in schema["components"]["schemas"].values():
            # Only request bodies forbid extra fields. A response always has every field, so all are required.
            if "properties" in model and model.get("additionalProperties") is not False:
                model["required"] = list(model["properties"])
        return schema


def _describe_auth_and_errors(schema: dict[str, Any]) -> None:
    token = {"type": "http", "scheme": "bearer", "description": "An API key or a JWT"}
    schema["components"]["securitySchemes"] = {"token": token}
    refusal = {"application/json": {"schema": {"$ref": f"{_MODELS}ErrorBody"}}}
    for path, methods in schema["paths"].items():
        for operation in methods.values():
            operation["responses"]["default"]["content"] = refusal
            operation["security"] = [{"token": []}] if path.startswith(GUARDED) else []


def create_app(service: Service) -> FastAPI:
    app = _with_routes()
    app.state.service = service
    dashboard.mount(app)
    for kind in _REFUSED:
        app.add_exception_handler(kind, _refuse)
    # The last one added is the first to see a request.
    app.add_middleware(RequestChecks, service.config, service.authenticator)
    if service.config.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.config.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Idempotency-Key", "Last-Event-ID"],
            expose_headers=["Content-Disposition", "Location", "Retry-After"],
        )
    app.add_middleware(MetricsMiddleware, service.metrics)
    return app


def schema_text() -> str:
    return json.dumps(_with_routes().openapi(), indent=1, ensure_ascii=False) + "\n"


def _with_routes() -> FastAPI:
    app = DescribedApi(
        title="agent-tui",
        version="1",
        description="Runs of a coding agent. Times are Unix seconds.",
        docs_url=None,  # both pages load their scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": ErrorBody, "description": "A refusal or a fault"}},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        # FastAPI would report to the tracer that is set up for runs.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for router in ROUTERS:
        app.include_router(router)
    app.router.default = _no_route
    return app


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    raise HTTPException(404)


async def _refuse(connection: HTTPConnection, error: Exception) -> Response:
    response = _as_refusal(error).response()
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case RequestValidationError() | WebSocketRequestValidationError():
            return Refusal("invalid", " ".join(map(_explain, error.errors()[:_SHOWN_FAULTS])))
        case WrongState():
            return Refusal("conflict", str(error))
        case NoSuchRun() | HTTPException(status_code=404):
            return Refusal("not_found", "There is nothing at this address. /openapi.json lists the routes.")
        case HTTPException(status_code=405):
            return Refusal("method_not_allowed", "This route takes another method. See /openapi.json.")
    return Refusal("bad_request", "The body cannot be read. Send JSON in UTF-8.")


def _explain(fault: dict[str, Any]) -> str:
    name = one_line(".".join(map(str, fault["loc"][1:])) or fault["loc"][0], 80)
    if fault["type"] == "json_invalid":
        return f"The body is not valid JSON, at character {name}."
    if isinstance(fault.get("input"), bytes):
        return "Send the body with `Content-Type: application/json`."
    if fault["type"] == "extra_forbidden":
        return f"`{name}` is not something that a client can set."
    return f"`{name}`: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
