"""Times the tools on large inputs. Run from the project's root: python -m benchmarks.tools [edit]"""

import asyncio
import os
import re
import resource
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from agent_tui.config.loader import load_config
from agent_tui.models.protocol import OnDelta, Reply, Request
from agent_tui.models.scripted import ScriptedModel, call
from agent_tui.wiring.launcher import Launcher
from agent_tui_sandboxes.workspace import Workspace
from benchmarks.peers import trees
from tests.support.engines import DEFAULTS
from tests.support.tools import ToolRunner

FILES = 20_000
EDITS = 30
LONG_FILE = "litellm/proxy/mcp_server/operations.py"
SOURCE = "".join(f"def function_{number}(value):\n    return value * {number}\n\n" for number in range(100))
IGNORED = "".join(f"*.ext{number}\nfolder{number}/\n/top{number}/*.tmp\n" for number in range(60))


async def timed(runner: ToolRunner, label: str, tool: str, **arguments: object) -> None:
    start = time.perf_counter()
    await runner.call(tool, **arguments)
    print(f"{label:<52}{(time.perf_counter() - start) * 1000:8.0f} ms")


async def commands(runner: ToolRunner) -> None:
    await runner.call("shell", command="true")
    await timed(runner, "shell: echo", "shell", command="echo hello")
    await timed(runner, "shell: 2 GB of output", "shell", command="yes 'some output' | head -c 2000000000")
    saved = sum(path.stat().st_size for path in runner.output_folder.rglob("*.log"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"  {saved / 1e6:.1f} MB on disk; peak memory {peak / 1e3:.0f} MB (on Linux)")


async def one_large_file(runner: ToolRunner) -> None:
    runner.write({"large": "".join(f"value_{number} = {number}\r\n" for number in range(200_000))})
    await timed(runner, "read_file: the end of 200,000 lines", "read_file", path="large", offset=-50)
    edit = {"path": "large", "old_string": "= 123456\n", "new_string": "= 0\n"}
    await timed(runner, "edit_file: one line of 200,000", "edit_file", **edit)
    edit = {"path": "large", "old_string": "99 =", "new_string": "98 =", "replace_all": True}
    await timed(runner, "edit_file: 2,000 lines of 200,000", "edit_file", **edit)


async def searches(runner: ToolRunner) -> None:
    runner.write({f"package{number // 20}/module{number}.py": SOURCE for number in range(FILES)})
    runner.write({".gitignore": IGNORED})
    size = f"{FILES:,} files, {FILES * len(SOURCE) // 10**6} MB"
    await timed(runner, f"glob: {FILES:,} files", "glob", pattern="*.rs")
    await timed(runner, f"grep word: {size}", "grep", pattern="missing_name")
    await timed(runner, f"grep regex: {size}", "grep", pattern=r"(?i)\w+_(foo|bar)\(")


class TimedModel(ScriptedModel):
    """Notes the wall clock and the processor time at each request."""

    def __init__(self, replies: list[Reply]) -> None:
        super().__init__(replies)
        self.clocks: list[tuple[float, float]] = []

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        self.clocks.append((time.perf_counter(), time.process_time()))
        return await super().complete(request, on_delta)


async def edit_steps(folder: Path) -> None:
    """Whole steps in a clone of litellm, from one request to a model in this process until the next."""
    root = folder / "project"
    trees.clone(trees.repository(1), root)
    text = (root / LONG_FILE).read_text()
    lines = [it for it in re.findall(r"(?m)^ +\w+(?:: \w+)? = .*[\w)]$", text) if text.count(it) == 1]
    edits = [
        call("edit_file", path=LONG_FILE, old_string=line, new_string=f"{line} or None")
        for line in lines[:: len(lines) // EDITS][:EDITS]
    ]
    model = TimedModel(edits)
    with patch.dict(os.environ, AGENT_TUI_HOME=str(folder / "home")):
        config = load_config(root, DEFAULTS | {"mode": "auto", "sandbox": "docker", "image": "host"}, True)
        engine = await Launcher(config, Workspace.around(root), model).open(None)
        engine.send("Edit the file.")
        await engine.wait()
        await engine.close()
    assert (root / LONG_FILE).read_text().count(" or None") == text.count(" or None") + EDITS
    wall, processor = (
        1000 * statistics.median(after - before for before, after in pairwise(clock))
        for clock in zip(*model.clocks, strict=True)
    )
    label = f"edit_file: a whole step, {len(text.splitlines()):,} lines of Python"
    print(f"{label:<52}{wall:8.0f} ms ({processor:.0f} ms of processor time)")


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        await edit_steps(Path(folder).resolve())
    if sys.argv[1:] == ["edit"]:
        return
    with tempfile.TemporaryDirectory() as folder:
        runner = ToolRunner(Path(folder))
        try:
            for part in (commands, one_large_file, searches):
                await part(runner)
        finally:
            await runner.close()


if __name__ == "__main__":
    asyncio.run(main())
