"""A report as one web page, with no scripts and no external resources."""

import html
import time
from collections.abc import Iterator, Sequence
from importlib.resources import files

from agent_tui.reports.page import html_page
from agent_tui.util.text import plain

from .records import Trial
from .report import Arm, Report
from .terminal_report import LEGEND, SIGNS, facts_of, grid, headline, measures


def to_html(report: Report) -> str:
    return html_page(
        title=plain(f"Evaluation {', '.join(report.evaluations)}"),
        label=f"agent-tui eval · {time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(report.created))}",
        header_html=f"<p>{_text(headline(report))}</p>",
        main_html="\n".join(_sections(report)),
        stylesheet=files(__package__) / "report.css",
    )


def _sections(report: Report) -> Iterator[str]:
    yield from (f'<p class="notice">{_text(note)}</p>' for note in report.notes)
    if gate := report.gate:
        findings = "".join(f"<p>{_text(finding)}</p>" for finding in gate.findings)
        kind, word = ("pass", "holds") if gate.passed else ("fail", "fails")
        yield f'<section class="gate"><b class="{kind}">The gate {word}.</b>{findings}</section>'

    rows = {name: list(map(_text, figures)) for name, figures in measures(report.arms).items()}
    bars = {"": list(map(_bar, report.arms))} if "Pass rate" in rows else {}
    yield "<h2>Comparison</h2>" + _table(report.arms, bars | rows)

    anchors = {trial.key: f"trial-{number}" for number, trial in enumerate(report.trials, 1)}
    tasks = grid(report)
    signs = {
        task: ["".join(_link(trial, anchors[trial.key]) for trial in cell) for cell in cells]
        for task, cells in tasks.items()
    }
    yield f'<h2>Tasks</h2>{_table(report.arms, signs)}<p class="legend">{LEGEND}</p><h2>Trials</h2>'
    for trial in (trial for cells in tasks.values() for cell in cells for trial in cell):
        yield _trial(trial, anchors[trial.key])


def _table(arms: Sequence[Arm], rows: dict[str, list[str]]) -> str:
    """An HTML table with a column for each arm. The cells must already be HTML."""
    head = "".join(
        f'<th scope="col">{_text(arm.model)}<small>{_text(arm.variant)}</small></th>' for arm in arms
    )
    body = "".join(
        f'<tr><th scope="row">{_text(name)}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
        for name, cells in rows.items()
    )
    return (
        f'<div class="wide"><table><thead><tr><td></td>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _bar(arm: Arm) -> str:
    if arm.pass_rate is None or arm.interval is None:
        return ""
    low, high = arm.interval
    return (
        f'<div class="bar" aria-hidden="true"><i style="left:{low:.1%};width:{high - low:.1%}"></i>'
        f'<b style="left:{arm.pass_rate:.1%}"></b></div>'
    )


def _link(trial: Trial, anchor: str) -> str:
    return f'<a class="mark {trial.status}" href="#{anchor}" title="{trial.status}">{SIGNS[trial.status]}</a>'


def _trial(trial: Trial, anchor: str) -> str:
    """A trial as a `<details>` element. The anchor is inside it, so that following a link opens it."""
    label = f"{trial.model} · {trial.variant} · {trial.repeat}"
    return (
        f'<details class="step"><summary><span class="mark {trial.status}">{SIGNS[trial.status]}</span>'
        f'<b>{_text(trial.task)}</b><code>{_text(label)}</code><span class="facts">{facts_of(trial)}</span>'
        f'</summary><div class="trial" id="{anchor}">{"".join(_details(trial))}</div></details>'
    )


def _details(trial: Trial) -> Iterator[str]:
    if trial.error:
        yield f"<pre>{_text(trial.error)}</pre>"
    if trial.attempt:
        yield _line("Stopped", trial.attempt.stop)
        yield _line("Changed", ", ".join(trial.attempt.changed_files) or "nothing")
    if trial.grade:
        yield _line("Left out of grading", ", ".join(trial.grade.dropped))
        for check in trial.grade.checks:
            problem = f"({_text(check.problem)})" if check.problem else ""
            yield f"<p>{_mark(check.passed)}<code>{_text(check.command)}</code> {problem}</p>"
            yield "" if check.passed or not check.output else f"<pre>{_text(check.output)}</pre>"
    if verdict := trial.verdict:
        for finding in verdict.findings:
            yield f"<p>{_mark(finding.met)}<b>{_text(finding.criterion)}</b><br>{_text(finding.reason)}</p>"
        yield _line(f"Outcome {verdict.outcome.score} of 5", verdict.outcome.reason or "no reason given")
        yield _line(f"Process {verdict.process.score} of 5", verdict.process.reason or "no reason given")
    if trial.session:
        yield f"<p><code>agent-tui sessions show {_text(trial.session)}</code></p>"


def _line(name: str, text: str | None) -> str:
    return f"<p><b>{name}:</b> {_text(text)}</p>" if text else ""


def _mark(holds: bool) -> str:
    return '<span class="mark pass">✓</span>' if holds else '<span class="mark fail">✗</span>'


def _text(text: str) -> str:
    return html.escape(plain(text))
