"""Runs a custom tool or its test in the sandbox. Its python3 gets this file as text, and a job on stdin."""

from __future__ import annotations

import sys

# The project's modules must not stand in for the standard library's.
sys.path = [folder for folder in sys.path if folder]

import json  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import traceback  # noqa: E402
from typing import Any  # noqa: E402


def load(name: str, code: str, **names: Any) -> dict[str, Any]:
    file = f"{name}.py"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    module = sys.modules[name] = type(sys)(name)
    vars(module).update(names)
    exec(compile(code, file, "exec", dont_inherit=True, optimize=0), vars(module))
    return vars(module)


def run_test(code: str, run: Any) -> None:
    for name, value in list(load("made_tool_test", code, run=run).items()):
        if name.startswith("test") and callable(value):
            value()


def passes_without_the_tool(code: str) -> bool:
    import contextlib
    import io
    import tempfile

    quiet = io.StringIO()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # what the real tool left in the workspace must not help
        try:
            with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
                run_test(code, lambda *values, **keywords: None)
        except (Exception, SystemExit):
            return False
    return True


def check_test(source: str, test: str) -> str | None:
    """Runs the test, and raises if it fails. Returns a reason if it passes but proves nothing."""
    calls: list[object] = []

    def counted(*values: Any, **keywords: Any) -> Any:
        calls.append(None)
        return run(*values, **keywords)

    try:
        run = load("made_tool", source)["run"]
        run_test(test, counted)
    except SystemExit:
        return "The test was cut short by an exit."
    if not calls:
        return "The test never got to call `run`. Call it at the top level, or in a `test_...` function."
    if passes_without_the_tool(test):
        return "The test also passes when `run` does nothing, so it proves nothing."
    return None


def call(source: str, arguments: dict[str, Any]) -> None:
    value = load("made_tool", source)["run"](**arguments)
    if value is not None:
        print(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def main() -> str | None:
    job = json.load(sys.stdin)
    os.chdir(job["root"])
    sys.path.append(job["root"])
    try:
        if "test" in job:
            return check_test(job["source"], job["test"])
        call(job["source"], job["arguments"])
    except Exception:
        lines = traceback.format_exception(*sys.exc_info())
        return "".join(line for line in lines if not line.startswith('  File "<string>"')).rstrip()
    return None


if __name__ == "__main__":
    sys.exit(main())
