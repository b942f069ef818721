"""The GitHub Actions workflow in the manual."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

WORKFLOW = Path(__file__).parents[2] / "docs" / "examples" / "github-actions.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_it_passes_actionlint():
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_it_only_reads_puts_no_expression_in_a_script_and_always_uploads():
    workflow = yaml.safe_load(WORKFLOW.read_text())
    steps = workflow["jobs"]["agent"]["steps"]
    after_the_run = steps[[step.get("name") for step in steps].index("Run") + 1 :]
    assert workflow["permissions"] == {"contents": "read"}
    assert not any("${{" in step.get("run", "") for step in steps)
    assert [step["if"] for step in after_the_run] == ["always()"] * 3
