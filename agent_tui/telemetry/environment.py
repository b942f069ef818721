"""Reads the standard OTEL_* variables. The SDK reads the others itself, such as headers and the sampler."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_tui.util.text import one_line

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_DEFAULT_ENDPOINT = "http://localhost:4318"
_TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)


class Parent(NamedTuple):
    """The span of whoever started this process, such as a CI job."""

    trace_id: str
    span_id: str
    sampled: bool
    state: str


@dataclass(frozen=True)
class TelemetryConfig:
    """What to export, and where to."""

    traces: str | None = None  # the endpoint's URL
    metrics: str | None = None
    content: bool = False
    parent: Parent | None = None
    problems: tuple[str, ...] = ()  # warnings for the user

    @property
    def is_on(self) -> bool:
        return bool(self.traces or self.metrics)


class _Unsupported(Exception):
    """An OTEL_* value that is not supported. The message says what to set instead."""


def read() -> TelemetryConfig:
    endpoints: dict[str, str | None] = {}
    problems = []
    for signal in ("traces", "metrics"):
        try:
            endpoints[signal] = _endpoint(signal.upper())
        except _Unsupported as error:
            problems.append(f"No {signal} are sent: {error}")
    if len(problems) == 2 and problems[0].partition(":")[2] == problems[1].partition(":")[2]:
        problems = [problems[0].replace("traces are", "telemetry is", 1)]
    capture = _value(CONTENT).lower()
    content = capture in ("true", "span_only", "span_and_event")
    parent = _parent()
    if any(endpoints.values()) and not content and capture not in ("", "false", "no_content"):
        problems.append(f"Telemetry leaves out content. To have it in spans, set {CONTENT}=true.")
    if any(endpoints.values()) and parent is None and _value("TRACEPARENT"):
        problems.append("TRACEPARENT is not of the form 00-TRACE_ID-SPAN_ID-01, so each turn starts a trace.")
    return TelemetryConfig(
        endpoints.get("traces"), endpoints.get("metrics"), content, parent, tuple(problems)
    )


def _value(name: str) -> str:
    return os.environ.get(name, "").strip()


def _most_specific(signal: str, option: str) -> str:
    """The name of the signal's own variable if that is set, else of the general one."""
    own = f"OTEL_EXPORTER_OTLP_{signal}_{option}"
    return own if _value(own) else f"OTEL_EXPORTER_OTLP_{option}"


def _endpoint(signal: str) -> str | None:
    chooser = f"OTEL_{signal}_EXPORTER"
    exporters = set(_value(chooser).lower().replace(",", " ").split())
    variable = _most_specific(signal, "ENDPOINT")
    if _value("OTEL_SDK_DISABLED").lower() == "true" or "none" in exporters:
        return None
    if exporters and "otlp" not in exporters:
        raise _Unsupported(f"{chooser}={one_line(_value(chooser), 40)} is not supported. Use otlp or none.")
    if not (exporters or _value(variable)):
        return None
    _check_protocol(_most_specific(signal, "PROTOCOL"))
    url = _value(variable) or _DEFAULT_ENDPOINT
    if not _is_web_address(url):  # it is not quoted, as it may hold a password
        raise _Unsupported(f"{variable} must be a URL such as {_DEFAULT_ENDPOINT}.")
    return url if signal in variable else f"{url.removesuffix('/')}/v1/{signal.lower()}"


def _check_protocol(variable: str) -> None:
    if (protocol := _value(variable)).lower() not in ("", "http/protobuf"):
        raise _Unsupported(
            f"{variable}={one_line(protocol, 40)} is not supported. "
            "Use http/protobuf, and the collector's HTTP port (usually 4318)."
        )


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _parent() -> Parent | None:
    match = _TRACEPARENT.fullmatch(_value("TRACEPARENT"))
    if match is None or (match[1] == "00" and match[5]):  # only later versions may have more fields
        return None
    return Parent(match[2], match[3], bool(int(match[4], 16) & 1), _value("TRACESTATE"))
