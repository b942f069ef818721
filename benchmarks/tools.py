"""Times the tools on large inputs. Run from the project's root: python -m benchmarks.tools"""

import asyncio
import resource
import tempfile
import time
from pathlib import Path

from tests.support.tools import ToolRunner

FILES = 20_000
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


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runner = ToolRunner(Path(folder))
        try:
            for part in (commands, one_large_file, searches):
                await part(runner)
        finally:
            await runner.close()


if __name__ == "__main__":
    asyncio.run(main())
