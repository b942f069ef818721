import os
import sys

import pytest

from tests.support.sandboxes import until

pytestmark = pytest.mark.bwrap
PYTHON = os.path.realpath(sys.executable)
CALLS = """
import ctypes, os, socket, subprocess, threading
libc = ctypes.CDLL(None, use_errno=True)
def error(result):
    return ctypes.get_errno() if result < 0 else 0
worker = threading.Thread(target=subprocess.run, args=[["true"]])
worker.start(); worker.join(); socket.socket().close()
print(error(libc.unshare(0)), error(libc.syscall(425, 1, None)), error(libc.socket(40, 1, 0)))
"""


def holding(megabytes, then="time.sleep(30)"):
    return f"{PYTHON} -c 'import os, time; data = b\"x\" * ({megabytes} << 20); {then}'"


async def test_risky_system_calls_are_refused_and_threads_processes_and_sockets_work(boxes, repo):
    repo.write({"calls.py": CALLS})
    box = await boxes.open("bwrap")
    for read_only in (False, True):
        assert await box.says(f"{PYTHON} calls.py", read_only=read_only) == "1 38 1"


async def test_the_largest_process_is_killed_once_all_together_pass_the_memory_limit(boxes):
    box = await boxes.open("bwrap", memory="96m")
    small, _ = await box.spawn(holding(35))
    assert (await box.run(holding(70))).code == 137
    await until(lambda: box.notices)
    assert "more than 96m of memory" in box.notices[0]
    await small.kill()
    assert (await small.wait()).code == 143  # it lived until our SIGTERM


async def test_files_in_tmp_count_as_memory_and_pages_that_forks_share_count_once(boxes):
    box = await boxes.open("bwrap", memory="96m")
    assert (await box.run(holding(50, "os.fork(); os.fork(); time.sleep(.3)"))).code == 0
    assert (await box.run(f"head -c 60M /dev/zero >/tmp/big; {holding(50)}")).code == 137
