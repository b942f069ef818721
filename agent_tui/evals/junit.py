"""A report as JUnit XML: a suite for each model and variant, a case for each trial."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agent_tui.util.text import one_line, plain

from .records import Trial
from .report import Gate, Report

_ELEMENTS = {"fail": "failure", "error": "error", "pending": "skipped", "ungraded": "skipped"}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def to_junit(report: Report) -> str:
    root = Element("testsuites", name=one_line(f"agent-tui eval {' '.join(report.evaluations)}"))
    is_repeated = any(trial.repeat > 1 for trial in report.trials)
    for arm in report.arms:
        suite = SubElement(root, "testsuite", name=one_line(arm.label))
        for trial in filter(arm.holds, report.trials):
            name = f"{trial.task} [{trial.repeat}]" if is_repeated else trial.task
            _fill(SubElement(suite, "testcase", classname=one_line(arm.label), name=one_line(name)), trial)
    if report.gate:
        _add_gate(root, report.gate)
    for element in (root, *root):
        counts = Counter(inner.tag for inner in element.iter())
        element.attrib |= {name: str(counts[tag]) for name, tag in _TOTALS.items()}
        element.set("time", f"{sum(float(case.get('time', 0)) for case in element.iter('testcase')):.3f}")
    indent(root)
    # XML allows neither of these, even as a reference.
    body = re.sub("[\ufffe\uffff]", "\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _fill(case: Element, trial: Trial) -> None:
    case.set("time", f"{trial.attempt.seconds if trial.attempt else 0:.3f}")
    if tag := _ELEMENTS.get(trial.status):
        checks = trial.grade.checks if trial.grade else []
        findings = trial.verdict.findings if trial.verdict else []
        details = [
            trial.error,
            *(f"$ {check.command}\n{check.output}" for check in checks if not check.passed),
            *(f"{finding.criterion}: {finding.reason}" for finding in findings if not finding.met),
        ]
        problem = SubElement(case, tag, message=one_line(trial.why or trial.status, 500))
        problem.text = plain("\n".join(filter(None, details)))
    if trial.session:
        SubElement(case, "system-out").text = f"agent-tui sessions show {one_line(trial.session)}"


def _add_gate(root: Element, gate: Gate) -> None:
    case = SubElement(SubElement(root, "testsuite", name="gate"), "testcase", classname="gate", name="gate")
    if not gate.passed:
        SubElement(case, "failure", message="The gate fails.").text = plain("\n".join(gate.findings))
