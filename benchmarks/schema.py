"""Has schemathesis look for server errors, and for answers that the schema does not describe.

python -m benchmarks.schema --examples 300
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from agent_tui.models.scripted import call
from tests.support.fixtures import Repo
from tests.support.service import serving

ROOT = Path(__file__).parents[1]
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance,ignored_auth"
KNOWN = "AGENT_TUI_FUZZED_RUNS"


def fuzz(repo, *options):
    """Returns the finished process, whose output is the report."""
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
        variables = {"SCHEMATHESIS_HOOKS": "benchmarks.schema", "PYTHONPATH": str(ROOT), KNOWN: known}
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=300, help="for each route and phase")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home").resolve()
        os.environ["AGENT_TUI_HOME"] = str(home)
        repo = Repo(home.with_name("repo"))
        repo.commit({"README.md": "# Sample\n"})
        report = fuzz(repo, "--max-examples", str(arguments.examples), "--seed", str(arguments.seed))
        print(report.stdout, report.stderr)
        # A run that an odd prompt crashes answers no request with an error, so the log is read too.
        log = "".join(path.read_text() for path in home.glob("logs/*"))
        faults = log.count("Traceback (most recent call last)")
        print(f"{faults} tracebacks in the service's log", log[-6000:] if faults else "")
    raise SystemExit(report.returncode or faults > 0)


if __name__ == "__main__":
    main()
elif KNOWN in os.environ:  # loaded by schemathesis, for the hook
    import schemathesis

    schemathesis.hook(before_call)
