import subprocess
import sys


def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(pytestconfig):
    command = [sys.executable, "-m", "benchmarks.crashes", "--kills", "15", "--seed", "7"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    counts = dict(line.split(": ") for line in run.stdout.splitlines())
    assert int(counts["commands"]) > 10
