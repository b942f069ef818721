"""`sessions show`, `diff`, `trace` and `summary`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, replace

from rich.text import Text

from agent_tui.errors import UsageError
from agent_tui.history.checkpoint_storage import local_checkpoints
from agent_tui.history.compare import RunItem, first_difference
from agent_tui.reports.summary import summarise
from agent_tui.reports.transcript import Call, Entry, Message, Transcript
from agent_tui.telemetry import environment, stored
from agent_tui.util import logs
from agent_tui.util.text import clip, one_line, plain
from agent_tui.util.units import counted
from agent_tui_sessions.state import State
from agent_tui_sessions.store import Store

from ..inputs import choose_session
from ..output import open_console, print_indented, print_json

MOMENT_LENGTH = 2000
_STATE_STYLES = {"ok": "green", "failed": "red", "open": "yellow"}


def run_show(store: Store, arguments: Namespace) -> None:
    info = choose_session(store, arguments.id)
    events = store.events(info.id)
    if arguments.json:
        print_json(asdict(info) | {"events": [event.model_dump(mode="json") for event in events]})
        return
    transcript = Transcript.of(info, events)
    console = open_console()
    console.print(Text(transcript.title, "bold"))
    console.print(Text(" · ".join(f"{name} {value}" for name, value in transcript.facts.items()), "dim"))
    for entry in transcript.entries:
        for text, indent in _drawn(entry, arguments.full):
            print_indented(console, text, indent)


def _drawn(entry: Entry, full: bool) -> Iterator[tuple[Text, int]]:
    """Formats a transcript entry as pieces of text, each with its indent."""
    if isinstance(entry, Call):
        yield from _drawn_call(entry, full)
    elif not isinstance(entry, Message):
        yield Text(entry.text if full else one_line(entry.text), "dim italic"), 2
    elif entry.speaker == "You":
        yield Text.assemble(("\n› ", "bold cyan"), (entry.text.strip().replace("\n", "\n  "), "bold")), 0
    else:
        if full and entry.reasoning:
            yield Text(entry.reasoning.strip(), "dim italic"), 2
        if entry.text.strip():
            yield Text(entry.text.strip()), 2


def _drawn_call(call: Call, full: bool) -> Iterator[tuple[Text, int]]:
    sign = (call.sign, _STATE_STYLES[call.state])
    name = (call.tool, "bold")
    yield (
        Text.assemble(sign, (f" {call.step} ", "dim"), name, f" {call.title}", (f"  {call.facts}", "dim")),
        2,
    )
    if full or call.state == "open":
        yield from ((Text(text, "dim"), 6) for text in (call.command, call.output) if text)
        if call.diff:
            yield _coloured(call.diff), 6


def _coloured(diff: str) -> Text:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    return Text("\n").join(Text(line, styles.get(line[:1], "")) for line in diff.splitlines())


def run_diff(store: Store, arguments: Namespace) -> int:
    one, other = store.find(arguments.id), store.find(arguments.other)
    difference = first_difference(
        State(store.events(one.id)), State(store.events(other.id)), arguments.output
    )
    if difference is None:
        print(json.dumps({"same": True}) if arguments.json else "The two sessions did the same.")
        return 0
    sides = [(one, difference.a), (other, difference.b)]
    if arguments.json:
        a, b = ({"session": info.id, **(moment._asdict() if moment else {})} for info, moment in sides)
        print_json({"same": False, "shared_steps": difference.shared_steps, "a": a, "b": b})
        return 1
    console = open_console()
    console.print(Text(f"The sessions part after {counted(difference.shared_steps, 'shared step')}."))
    for info, moment in sides:
        console.print(Text.assemble((f"\n{info.id}", "cyan"), "  ", (_heading(moment), "bold")))
        if moment:
            text = plain(clip(moment.text, MOMENT_LENGTH)).rstrip()
            print_indented(console, _coloured(text) if moment.what == "file changes" else Text(text), 2)
    return 1


def _heading(moment: RunItem | None) -> str:
    if moment is None:
        return "ends here"
    return moment.what if moment.step is None else f"step {moment.step}: {moment.what}"


def run_summary(store: Store, arguments: Namespace) -> None:
    info = choose_session(store, arguments.id)
    log = store.events(info.id)
    print(summarise(info, log, local_checkpoints(store, info.project, log)), end="")


def run_trace(store: Store, arguments: Namespace) -> int:
    info = choose_session(store, arguments.id)
    config = environment.read()
    spans = stored.spans_of(info, store.events(info.id), config)
    if arguments.json:
        for span in spans:
            print(json.dumps(span.as_json()))
        return 0
    logs.start()  # takes the SDK's own complaints
    try:
        delivery = stored.send(spans, _checked(config, arguments.metrics))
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


def _checked(config: environment.TelemetryConfig, with_metrics: bool) -> environment.TelemetryConfig:
    if not config.traces or (with_metrics and not config.metrics):
        raise UsageError(
            " ".join(config.problems)
            or "No collector is named, or the export is switched off. Set OTEL_EXPORTER_OTLP_ENDPOINT, "
            "as in http://localhost:4318, or add --json to print the spans."
        )
    for problem in config.problems:
        print(problem, file=sys.stderr)
    return config if with_metrics else replace(config, metrics=None)
