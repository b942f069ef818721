"""Loads litellm and serves the socket whose descriptor is the one argument."""

import gc
import os
import socket
import sys
import threading

from agent_tui.models.client import CANNOT_START


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Otherwise litellm fetches tables from the network, and loads any .env file that it finds.
    os.environ.update(
        LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION"
    )
    # What the import allocates stays for good, so looking for garbage in it only takes time.
    gc.disable()
    try:
        from . import server
    except Exception as error:
        from agent_tui import logs

        logs.unexpected(error)
        os._exit(CANNOT_START)
    gc.freeze()
    gc.enable()
    server.run(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)


if __name__ == "__main__":
    main()
