"""Times `grep`, `glob` and the listing for `@` in a source tree: python -m benchmarks.search FOLDER"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agent_tui.ui.prompt.completion import FileIndex
from agent_tui_sandboxes.capabilities import Capabilities
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.files.ripgrep import ripgrep_program
from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from agent_tui_sandboxes.workspace import Workspace

RUNS = 5
PATTERNS = (
    "no_such_name",
    r"def\s+token_counter\(",
    "import",
    "timeout",
    r"^class \w+Error",
    r"(?i)timeout.*retry",
    r"(?<!async )def acompletion",
)


def timed(work: Callable[[], object]) -> str:
    """The medians of the elapsed time and of the processor time, which includes child processes."""
    elapsed, used = [], []
    for _ in range(RUNS):
        began, before = time.perf_counter(), sum(os.times()[:4])
        work()
        elapsed.append(time.perf_counter() - began)
        used.append(sum(os.times()[:4]) - before)
    return f"{statistics.median(elapsed) * 1000:6.0f} ms ({statistics.median(used) * 1000:4.0f} CPU)"


def main() -> None:
    workspace = Workspace.around(Path(sys.argv[1]))
    secrets = SecretFiles(workspace, opens=lambda _: False, denied=lambda _: False)
    secrets.present()
    files = Files(workspace, Capabilities.for_workspace(workspace), secrets.is_hidden)
    program = ripgrep_program(workspace) or sys.exit("ripgrep is not installed.")

    def bare(*arguments: str) -> None:
        subprocess.run([program, "--no-config", *arguments, workspace.root], capture_output=True)

    def ours(method: Callable, pattern: str) -> None:
        asyncio.run(method(".", pattern))

    print(f"{'':<36}{'agent-tui':>20}{'bare ripgrep':>22}")
    for pattern in PATTERNS:
        peer = "" if "(?<" in pattern else timed(partial(bare, "-n", pattern))
        print(f"grep {pattern:<31}{timed(partial(ours, files.grep, pattern))}  {peer}")
    for pattern in ("*.rs", "*.py"):
        peer = timed(partial(bare, "--files", "--glob", pattern))
        print(f"glob {pattern:<31}{timed(partial(ours, files.glob, pattern))}  {peer}")
    print(f"{'listing for @':<36}{timed(lambda: FileIndex(workspace).refresh())}")
    secrets.close()


if __name__ == "__main__":
    main()
