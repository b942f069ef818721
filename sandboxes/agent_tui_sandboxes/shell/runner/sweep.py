"""Ends what a local runner leaves behind. It runs as a script, last in the runner's own session."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time


def _all_processes() -> list[int]:
    if os.path.exists("/proc/self/stat"):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [int(word) for word in subprocess.check_output(["/bin/ps", "-A", "-o", "pid="]).split()]


def _signal_session(number: int) -> bool:
    """Signals every other process in the session that this one leads. Returns whether there were any."""
    found = False
    for process in _all_processes():
        with contextlib.suppress(OSError):
            if process != os.getpid() and os.getsid(process) == os.getpid():
                os.kill(process, number)
                found = True
    return found


def main(pipes_folder: str) -> None:
    if _signal_session(signal.SIGTERM):
        time.sleep(0.1)
    # Several rounds, because a process may fork while the others are being killed.
    for _ in range(5):
        if not _signal_session(signal.SIGKILL):
            break
    shutil.rmtree(pipes_folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
