"""Prints the accuracy and the speed of the classifier behind `--model auto`.

Both sets are model-labelled. The cues are tuned on the first, and only its misses are shown.
Whoever tunes on the held-out set, or reads its misses, must write a new one.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from agent_tui.models.routing import CATEGORIES, classify

DATA = Path(__file__).parent / "data"
COLD_START = """
import time
start = time.perf_counter()
from agent_tui.models.routing import classify
classify("Why does the build fail?")
print(time.perf_counter() - start)
"""


def read_set(name: str) -> list[tuple[str, str]]:
    """(label, request) pairs. A `# label` line heads the requests that have it."""
    examples = []
    label = ""
    for line in (DATA / f"routing-{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            label = line[2:]
        elif line:
            examples.append((label, line.replace("\\n", "\n")))
    return examples


def report_accuracy(name: str, show_misses: bool) -> None:
    results = [(label, classify(text), text) for label, text in read_set(name)]
    right = sum(label == guess for label, guess, _ in results)
    print(f"{name}: {right} of {len(results)}, {right / len(results):.1%}")
    for category in CATEGORIES:
        guesses = [guess for label, guess, _ in results if label == category]
        print(f"  {category:<11}{guesses.count(category)} of {len(guesses)}")
    demoted = sum(guess == "lookup" != label for label, guess, _ in results)
    print(f"  wrongly sent to the fast model: {demoted}")
    for label, guess, text in results:
        if show_misses and label != guess:
            print(f"  {label} taken for {guess}: {text!r}")


def report_speed() -> None:
    cold = [float(subprocess.check_output([sys.executable, "-c", COLD_START])) for _ in range(9)]
    print(f"import and first request: {statistics.median(cold) * 1000:.0f} ms (median of {len(cold)})")
    for name, text in (
        ("a sentence", "Why does the build fail?"),
        ("a 1 MB paste", "error at line 7\n" * 62_500),
    ):
        start = time.perf_counter()
        classify(text)
        print(f"{name}: {(time.perf_counter() - start) * 1000:.2f} ms")


if __name__ == "__main__":
    report_accuracy("tuning", show_misses=True)
    report_accuracy("held-out", show_misses=False)
    report_speed()
