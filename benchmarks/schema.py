"""Has schemathesis look for server errors, and for answers that the schema does not describe.

python -m benchmarks.schema --examples 300
"""

import argparse
import os
import tempfile
from pathlib import Path

from tests.support.fixtures import Repo
from tests.support.fuzzing import fuzz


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
