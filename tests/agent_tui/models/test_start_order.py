"""What is imported before the model process starts, and before it has set litellm's variables."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "too_early"),
    [
        # It would read a .env file and fetch its price table.
        ("agent_tui.models.worker.__main__", {"litellm"}),
        # They would delay the start of the process, which every first request waits for.
        ("agent_tui.cli.run", {"asyncio", "pydantic"}),
    ],
)
def test_heavy_libraries_are_not_imported_too_early(module, too_early):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({too_early})); import {module}"
    assert subprocess.run([sys.executable, "-c", blocked], capture_output=True, text=True).stderr == ""
