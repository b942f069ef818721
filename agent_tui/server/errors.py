"""The service's errors, and the JSON body that they all have."""

import json
import math
from typing import Literal

from pydantic import BaseModel, Field
from starlette.responses import Response

Code = Literal[
    "bad_request", "unauthorized", "over_budget", "forbidden", "not_found", "method_not_allowed", "timeout",
    "conflict", "too_large", "unknown_host", "invalid", "rate_limited", "too_many_runs", "too_many_streams",
    "internal", "unavailable",
]  # fmt: skip
STATUSES: dict[Code, int] = {
    "bad_request": 400,
    "unauthorized": 401,
    "over_budget": 402,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "conflict": 409,
    "too_large": 413,
    "unknown_host": 421,
    "invalid": 422,
    "rate_limited": 429,
    "too_many_runs": 429,
    "too_many_streams": 429,
    "internal": 500,
    "unavailable": 503,
}


class Problem(BaseModel):
    """What went wrong."""

    code: Code = Field(description="For programs. Later versions may add codes.")
    message: str = Field(description="For people: the cause and the fix.")


class ErrorBody(BaseModel):
    """The body of every error response."""

    error: Problem


class Refusal(Exception):
    """Raise it to answer a request with an error. The code determines the HTTP status."""

    def __init__(self, code: Code, message: str, retry_after: float = 5) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after

    def response(self) -> Response:
        status = STATUSES[self.code]
        headers = {}
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if status in (429, 503):
            headers["Retry-After"] = str(math.ceil(self.retry_after))
        # A message may quote a lone surrogate, which only an ASCII escape can carry.
        body = json.dumps({"error": {"code": self.code, "message": str(self)}})
        return Response(body, status, headers, media_type="application/json")
