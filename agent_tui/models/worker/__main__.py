"""The model process's entry point: loads litellm, and serves a socket.

The arguments are that socket's descriptor and, for a warm process, the address for further clients.
"""

import gc
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import NoReturn

from ..client import CANNOT_START
from . import lazy_types
from .listener import Listener

LOAD_SECONDS = 300  # no one ends a shared process, so one that hangs while it loads has to end itself


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    is_shared = len(sys.argv) > 2
    # Before the import, so that a run which starts meanwhile waits for this process and starts no other.
    listener = Listener.open(Path(sys.argv[2])) if is_shared else None

    def end(code: int) -> NoReturn:
        if listener:
            listener.close()
        os._exit(code)

    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda received, _: end(128 + received))
    if is_shared:
        signal.alarm(LOAD_SECONDS)
    else:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    # Otherwise litellm fetches tables from the network, and loads any .env file that it finds.
    os.environ.update(
        LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION"
    )
    # What the import allocates stays for good, so looking for garbage in it only takes time.
    gc.disable()
    try:
        server = lazy_types.import_with_lazy_types(f"{__package__}.server")
    except Exception as error:
        from agent_tui.util import logs

        logs.unexpected(error)
        end(CANNOT_START)
    gc.freeze()
    gc.enable()
    signal.alarm(0)
    server.run(channel, listener)
    end(0)


if __name__ == "__main__":
    main()
