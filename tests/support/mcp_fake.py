"""A small MCP server on bare JSON-RPC, which starts at once and misbehaves on request.

`mcp_fake.py FOLDER [noisy|flood|stubborn]`. It adds its process id to FOLDER/pids, and does not answer
while FOLDER/hold exists.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

NUMBERS = {"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
TOOLS = {
    "add": lambda a, b: str(a + b),
    "get.variable": lambda name: os.environ.get(name, "unset"),
    "where": os.getcwd,
    "long": lambda: "x" * 200_000,
    "die": lambda: sys.exit("out of cheese"),
    "hang": lambda: None,
    "grow": lambda: TOOLS.update(grown=lambda: "new") or "grew",
}


def listed(name):
    schema = {"type": "object"} | (NUMBERS if name == "add" else {})
    return {"name": name, "description": name, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def answer(request):
    """None where there is to be no answer."""
    params = request.get("params") or {}
    match request["method"]:
        case _ if "id" not in request:
            return None
        case "initialize":
            about = {"name": "fake", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list" if "cursor" not in params:
            result = {"tools": [listed("add")], "nextCursor": "rest"}
        case "tools/list":
            result = {"tools": [listed(name) for name in list(TOOLS)[1:]]}
        case "tools/call":
            text = TOOLS[params["name"]](**params.get("arguments", {}))
            if text is None:
                return None
            result = {"content": [{"type": "text", "text": text}]}
        case _:
            return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Unknown"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def main(folder, fault=""):
    if fault == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with open(Path(folder, "pids"), "a") as pids:
        print(os.getpid(), file=pids)
    while Path(folder, "hold").exists():
        time.sleep(0.01)
    if fault == "noisy":
        print("Welcome!", flush=True)
        print("a grumble\n" * 20_000, file=sys.stderr)
    if fault == "flood":
        print("junk\n" * 5000, flush=True)
    for line in sys.stdin:
        known = len(TOOLS)
        if reply := answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
        if len(TOOLS) > known:
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
