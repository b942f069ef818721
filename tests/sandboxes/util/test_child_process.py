import os
import sys

import pytest

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.util.child_process import MEMORY_BYTES, run_in_child

TASKS = """
import os, time
def variable(request, data): return [os.environ.get(request["name"]), data.decode()]
def hog(request, data): return len(bytes(request["size"]))
def crash(request, data): os.abort()
def hang(request, data): time.sleep(600)
"""


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    (tmp_path / "child_tasks.py").write_text(TASKS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("child_tasks")
    del sys.modules["child_tasks"]


async def test_a_child_gets_its_data_but_none_of_our_keys(tasks, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    assert await run_in_child(tasks.variable, {"name": "OPENAI_API_KEY"}, b"a\nb", seconds=60) == [
        None,
        "a\nb",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
async def test_a_child_cannot_take_all_the_memory(tasks):
    with pytest.raises(SandboxError, match="GB of memory"):
        await run_in_child(tasks.hog, {"size": MEMORY_BYTES}, seconds=60)


async def test_a_child_that_crashes_or_hangs_is_an_error(tasks):
    with pytest.raises(SandboxError, match="crashed"):
        await run_in_child(tasks.crash, {}, seconds=60)
    with pytest.raises(SandboxError, match="took over"):
        await run_in_child(tasks.hang, {}, seconds=0.2)
