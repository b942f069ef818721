"""A response as the provider sent it. litellm's version loses unknown endings and some errors."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import httpx

_ENDING_OR_ERROR = re.compile(rb'"(error|finish_reason|finishReason|stop_reason|done_reason)"\s*:\s*["{]')
_BEDROCK_ENDING = re.compile(rb'"stopReason"\s*:\s*"([^"]+)"')  # in a binary stream


@dataclass
class RawResponse:
    """Read its properties only after the response has ended."""

    status: int = 0
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    pieces: list[bytes] = field(default_factory=list)

    @property
    def endings(self) -> list[str]:
        """Each reason for ending that the stream gave, in any wire format."""
        if "amazon.eventstream" in self.headers.get("content-type", ""):
            return [name.decode(errors="replace") for name in _BEDROCK_ENDING.findall(self._body)]
        paths = [("choices", 0, "finish_reason"), ("candidates", 0, "finishReason"), ("delta", "stop_reason")]
        return [str(it) for it in self._values(*paths, ("done_reason",))]

    @property
    def upstream_endings(self) -> list[str]:
        """What a router such as OpenRouter was told by the provider behind it."""
        return [str(it) for it in self._values(("choices", 0, "native_finish_reason"))]

    @property
    def error(self) -> dict[str, Any]:
        """The error object in the body or in the stream. Empty if there is none."""
        for error in self._values(("error",), (0, "error"), ("choices", 0, "error")):
            return error if isinstance(error, dict) else {"message": str(error)}
        return {}

    def _values(self, *paths: tuple[str | int, ...]) -> list[Any]:
        return [value for event in self._events for path in paths if (value := _at(event, path))]

    @cached_property
    def _events(self) -> list[object]:
        lines = self._body.splitlines() if self.status < 400 else [self._body]
        events = []
        for line in filter(_ENDING_OR_ERROR.search, lines):
            with suppress(ValueError, RecursionError):
                events.append(json.loads(line.removeprefix(b"data:")))
        return events

    @cached_property
    def _body(self) -> bytes:
        try:  # undoes any compression
            return httpx.Response(200, headers=self.headers, content=b"".join(self.pieces)).content
        except httpx.DecodingError:
            return b""


def _at(value: Any, path: tuple[str | int, ...]) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value
