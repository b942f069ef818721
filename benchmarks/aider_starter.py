"""Runs Aider on the starter tasks against a local server, and grades it as `agent-tui eval` does.

    python benchmarks/aider_starter.py http://127.0.0.1:8080/v1 --aider PATH [--tuned]

`--tuned` gives Aider what agent-tui's profile for small models has: the project's files in the chat, and
thinking turned off. Aider itself runs on the host, where it edits the task's copy and runs no command.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from agent_tui.evals.environment import trial_flags
from agent_tui.evals.golden_set import STARTER, load_set
from agent_tui.evals.grader import grade, with_answer
from agent_tui.evals.layers import build_start
from agent_tui.evals.patches import changes_since, snapshot
from agent_tui.evals.task import Task, Variant

MODEL = "openai/local"
SECONDS = 1800  # as for a trial of `agent-tui eval`
UNATTENDED = (
    *("--yes-always", "--no-pretty", "--no-gitignore", "--no-auto-commits", "--no-detect-urls"),
    *("--no-check-update", "--no-analytics", "--no-show-release-notes", "--no-show-model-warnings"),
)


def prepare_home(home: Path, tuned: bool) -> None:
    """With the model in its cache, Aider does not try to download a table of models."""
    facts = {MODEL: {"max_input_tokens": 16_384, "litellm_provider": "openai", "mode": "chat"}}
    (home / ".aider" / "caches").mkdir(parents=True)
    (home / ".aider" / "caches" / "model_prices_and_context_window.json").write_text(json.dumps(facts))
    if tuned:
        no_thinking = {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}
        settings = [{"name": MODEL, "edit_format": "whole", "extra_params": no_thinking}]
        (home / ".aider.model.settings.yml").write_text(json.dumps(settings))


def run_aider(task: Task, root: Path, home: Path, arguments: argparse.Namespace) -> str:
    """Returns Aider's last reply."""
    history = home / "history.md"
    files = [name for name, text in task.repository.files.items() if text] if arguments.tuned else []
    command = [arguments.aider, "--model", MODEL, "--openai-api-base", arguments.url, *UNATTENDED]
    command += ["--llm-history-file", str(history), "--chat-history-file", str(home / "chat.md")]
    command += ["--input-history-file", str(home / "input"), "--message", task.prompt, *files]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OPENAI_API_KEY": "none"}
    environment["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    try:
        subprocess.run(command, cwd=root, env=environment, input=b"", capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return ""
    return history.read_text().rpartition("LLM RESPONSE")[2].partition("\n")[2].rpartition("</think>")[2]


async def trial(task: Task, arguments: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        root, home = Path(folder, "repo"), Path(folder, "home")
        build_start(task, Variant(), root)
        prepare_home(home, arguments.tuned)
        before, began = snapshot(root), time.monotonic()
        answer = run_aider(task, root, home, arguments)
        for cache in root.glob(".aider*"):
            shutil.rmtree(cache)
        seconds, patch = time.monotonic() - began, changes_since(root, before)
        graded = await grade(task, Variant(), patch, trial_flags(task, Variant(), {}), Path(folder))
    passed = with_answer(graded, task, answer).passed
    print(f"{'pass' if passed else 'FAIL'} {task.name} {seconds:.0f} s", flush=True)
    if arguments.verbose:
        print(answer, patch.decode(errors="replace"), sep="\n", flush=True)
    return passed


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--aider", default="aider")
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print each last reply and patch")
    arguments = parser.parse_args()
    results = [await trial(task, arguments) for task in load_set(STARTER)]
    print(f"{sum(results)} of {len(results)} solved")


if __name__ == "__main__":
    asyncio.run(main())
