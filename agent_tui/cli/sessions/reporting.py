"""`sessions trace` and `sessions summary`."""

import json
import sys
from argparse import Namespace
from dataclasses import replace

from agent_tui.errors import UsageError
from agent_tui.history.checkpoint_storage import checkpoints_here
from agent_tui.reports.summary import summarise
from agent_tui.telemetry import environment, stored
from agent_tui.util import logs
from agent_tui.util.text import plain
from agent_tui.util.units import counted
from agent_tui_sessions.store import Store

from ..inputs import choose_session


def run_summary(store: Store, arguments: Namespace) -> None:
    info = choose_session(store, arguments.id)
    log = store.events(info.id)
    print(summarise(info, log, checkpoints_here(store, info.project, log)), end="")


def run_trace(store: Store, arguments: Namespace) -> int:
    info = choose_session(store, arguments.id)
    wishes = environment.read()
    spans = stored.spans_of(info, store.events(info.id), wishes)
    if arguments.json:
        for span in spans:
            print(json.dumps(span.as_json()))
        return 0
    logs.start()  # takes the SDK's own complaints
    try:
        delivery = stored.send(spans, _checked(wishes, arguments.metrics))
    except ValueError as error:
        raise UsageError(f"An OTEL_* variable has a value that the SDK refuses: {error}") from error
    if delivery.failure:
        advice = "Check the endpoint and the headers in OTEL_EXPORTER_OTLP_*, then try again."
        print(f"agent-tui: {plain(delivery.failure)} {advice}", file=sys.stderr)
        return 1
    print(
        f"Sent {counted(delivery.spans, 'span')} of {info.id} in {counted(len(delivery.trace_ids), 'trace')}."
    )
    for trace_id in delivery.trace_ids:
        print(f"  {trace_id}")
    return 0


def _checked(wishes: environment.Wishes, with_metrics: bool) -> environment.Wishes:
    if not wishes.traces or (with_metrics and not wishes.metrics):
        raise UsageError(
            " ".join(wishes.problems)
            or "No collector is named, or the export is switched off. Set OTEL_EXPORTER_OTLP_ENDPOINT, "
            "as in http://localhost:4318, or add --json to print the spans."
        )
    for problem in wishes.problems:
        print(problem, file=sys.stderr)
    return wishes if with_metrics else replace(wishes, metrics=None)
