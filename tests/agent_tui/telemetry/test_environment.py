import pytest

from agent_tui.telemetry import environment
from agent_tui_sandboxes.secrets.redaction import MARK, Redactor

BASE = {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.test/base/"}
TRACES, METRICS = "https://otel.test/base/v1/traces", "https://otel.test/base/v1/metrics"


@pytest.fixture
def read(monkeypatch):
    def with_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return environment.read()

    return with_variables


@pytest.mark.parametrize(
    ("variables", "traces", "metrics"),
    [
        ({}, None, None),
        ({"OTEL_SERVICE_NAME": "a", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "TRACEPARENT": "x"}, None, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": " "}, None, None),
        (BASE, TRACES, METRICS),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://a.test/in"}, "http://a.test/in", None),
        (BASE | {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://a.test/"}, TRACES, "http://a.test/"),
        ({"OTEL_TRACES_EXPORTER": "otlp"}, "http://localhost:4318/v1/traces", None),
        (BASE | {"OTEL_METRICS_EXPORTER": "none"}, TRACES, None),
        (BASE | {"OTEL_TRACES_EXPORTER": "None"}, None, METRICS),
        (BASE | {"OTEL_SDK_DISABLED": "TRUE", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None, None),
    ],
)
def test_the_standard_variables_choose_what_goes_where(read, variables, traces, metrics):
    config = read(variables)
    assert (config.traces, config.metrics, config.problems) == (traces, metrics, ())


@pytest.mark.parametrize(
    ("variables", "said", "traces"),
    [
        ({"OTEL_EXPORTER_OTLP_METRICS_PROTOCOL": "http/json"}, "No metrics are sent: OTEL_EXP", TRACES),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "OTEL_TRACES_EXPORTER=zipkin is not supported", None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "me:hunter2@otel.test:4318"}, "must be a URL", None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://otel.test:port"}, "must be a URL", None),
        ({environment.CONTENT: "event_only"}, "leaves out content", TRACES),
        ({"TRACEPARENT": f"00-{'0' * 32}-{'1' * 16}-01"}, "TRACEPARENT is not of the form", TRACES),
    ],
)
def test_what_cannot_be_honoured_is_said_once(read, variables, said, traces):
    config = read(BASE | variables)
    (problem,) = config.problems
    assert said in problem and "hunter2" not in problem
    assert (config.traces, config.content, config.parent) == (traces, False, None)


def test_the_values_of_headers_are_secrets(read):
    read({"OTEL_EXPORTER_OTLP_TRACES_HEADERS": "Authorization=Bearer%20Ab1%2FCd2Ef3, x-key=Zz9Yy8Xx7==,v=4"})
    assert Redactor.from_environment().redact("Ab1/Cd2Ef3 Zz9Yy8Xx7== v4") == f"{MARK} {MARK} v4"
