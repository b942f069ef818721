"""Adds to the schema what FastAPI cannot tell from the routes."""

from typing import Any

from fastapi import FastAPI

from .middleware import GUARDED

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


class DescribedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        _describe_the_gate(schema)
        stream = schema["paths"]["/v1/runs/{id}/events"]["get"]["responses"]["200"]
        stream["content"] = {"text/event-stream": {"schema": _SERVER_SENT_EVENT}}
        for model in schema["components"]["schemas"].values():
            # Only the bodies of requests forbid other fields. An answer has each field, default or not.
            if "properties" in model and model.get("additionalProperties") is not False:
                model["required"] = list(model["properties"])
        return schema


def _describe_the_gate(schema: dict[str, Any]) -> None:
    token = {"type": "http", "scheme": "bearer", "description": "An API key or a JWT"}
    schema["components"]["securitySchemes"] = {"token": token}
    refusal = {"application/json": {"schema": {"$ref": f"{_MODELS}ErrorBody"}}}
    for path, methods in schema["paths"].items():
        for operation in methods.values():
            operation["responses"]["default"]["content"] = refusal
            operation["security"] = [{"token": []}] if path.startswith(GUARDED) else []
