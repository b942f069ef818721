"""Runs schemathesis against a service of our own. Its process loads this module for the hook."""

import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance,ignored_auth"
KNOWN = "AGENT_TUI_FUZZED_RUNS"


def fuzz(repo, *options):
    """Returns the finished process, whose output is the report."""
    from agent_tui.models.scripted import call
    from tests.support.service import serving

    write = call("write_file", path="new.txt", content="x")
    limits = {"requests_per_minute": 10**6, "active_runs": 30, "budget": {"usd": 1000}}
    config = {"settings": {"mode": "ask"}, "repository": {"bases": ["*"]}, "limits": limits, "slots": 2}
    with serving(repo, [write], **config) as service:
        waiting = service.create()
        seq = service.approval(waiting)["request"]["seq"]
        ended = service.wait(service.create(), "done")["id"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"]
        command += ["-H", f"Authorization: Bearer {service.key}", "--checks", CHECKS, "--no-color"]
        command += [
            "--generation-database",
            "none",
            "--suppress-health-check",
            "all",
            "--request-timeout",
            "120",
        ]
        known = json.dumps({"waiting": waiting, "seq": seq, "ended": ended})
        variables = {"SCHEMATHESIS_HOOKS": __name__, "PYTHONPATH": str(ROOT), KNOWN: known}
        return subprocess.run(
            [*command, *options],
            cwd=repo.path.parent,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )


def before_call(context, case, kwargs):
    """Made-up names would never get past the first look-up, so most cases are given real ones."""
    known = json.loads(os.environ[KNOWN])
    dice = zlib.crc32(ascii([case.path_parameters, case.query, case.body]).encode()) % 5
    if case.path.endswith("/events"):  # the stream must come to an end
        case.path_parameters = {"id": known["ended"]}
        case.query = {name: value for name, value in (case.query or {}).items() if name != "stay"}
    elif dice and "{id}" in case.path:
        is_for_ended = case.path.endswith(("/cancel", "/resume")) or dice == 1
        case.path_parameters = {"id": known["ended" if is_for_ended else "waiting"], "seq": known["seq"]}
    elif dice and isinstance(case.body, dict) and "repository" in case.body:
        case.body["repository"] = "sample"


if KNOWN in os.environ:
    import schemathesis

    schemathesis.hook(before_call)
