"""`supervisor.py PARENT COMMAND...` runs a server, and kills its process group once it or the parent ends.

It must lead a process group of its own. It is run by path, and imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 1


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(parent: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # unlike SIG_IGN, the server does not inherit this
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()
    try:
        if code := subprocess.call(command):
            print(f"(exit code {code})", file=sys.stderr, flush=True)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
