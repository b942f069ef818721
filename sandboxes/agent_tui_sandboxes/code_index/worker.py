"""The parser pool's worker process. It reads tasks from standard input, and ends when that closes."""

import gc
import os
import pickle
import resource
import signal
import sys
from contextlib import suppress

_SECONDS = 10  # of processor time for one file
_MEMORY = 2 * 1024**3


def main() -> None:
    os.nice(5)
    gc.disable()  # parsing makes no cycles
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    with suppress(EOFError):
        _serve()


def _serve() -> None:
    while True:
        task, language, text = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)  # the signal ends the process, even inside C code
        try:
            result = task(language, text)
        except (TimeoutError, MemoryError):
            result = None
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
