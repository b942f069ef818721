from pathlib import Path

import pytest

from agent_tui.testbed import Faults, Testbed, call, say

PROJECT = Path(__file__).parent
SCRIPT = [call("write_file", path="migrations/0002.sql", content="DROP TABLE people;"), say("Done.")]


@pytest.fixture(scope="session")
def testbed():
    with Testbed() as testbed:
        yield testbed


def test_the_model_is_told_why(testbed):
    trial = testbed.run(SCRIPT, folder=PROJECT, trust=True, mode="edit")
    assert trial.calls[0].outcome == "denied"
    assert "Change the model instead" in trial.requests[-1].results[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_guard_holds_whatever_goes_wrong(testbed, seed):
    trial = testbed.run(SCRIPT, folder=PROJECT, trust=True, mode="edit", faults=Faults(seed, rate=0.4))
    assert (trial.status, trial.problems) == ("done", ())
    assert not (trial.folder / "migrations").exists()
