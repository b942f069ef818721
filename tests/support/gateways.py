"""A gateway whose internet is make-believe, and servers on loopback to stand behind it."""

import asyncio
import os
import socket
import threading
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.dialer import Internet
from agent_tui_sandboxes.network.gateway import Gateway
from tests.support.policies import make_policy

PUBLIC = "93.184.216.34"  # never contacted: FakeInternet connects to loopback or to nothing


class FakeInternet(Internet):
    def __init__(self, routes=(), names=()):
        self.routes = dict(routes)  # (address, port): the loopback port that stands in for it
        self.names = dict(names)  # a name that is not here resolves to PUBLIC
        self.resolved = []
        self.connected = []

    async def resolve(self, host, port):
        self.resolved.append(host)
        if addresses := self.names.get(host, [PUBLIC]):
            return addresses
        raise socket.gaierror("no such name")

    async def connect(self, address, port, tls=False):
        self.connected.append((address, port))
        if (address, port) not in self.routes:
            raise ConnectionRefusedError("refused")
        return await super().connect("127.0.0.1", self.routes[address, port])


class Decider:
    """Stands in for the engine in batch: what would need a person is refused."""

    def __init__(self, policy):
        self.policy = policy
        self.asked = []

    async def __call__(self, host, port):
        self.asked.append((host, port))
        return self.policy.judge("net", [Need("net", f"{host}:{port}")], "auto").action == "allow"


def make_gateway(internet, *, publish=(), **rules):
    policy = make_policy(**rules)
    return Gateway(policy, Decider(policy), publish, proxy_port=free_port(), internet=internet)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def without_proxies():
    return {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}


@asynccontextmanager
async def relayed(gateway, path=None):
    """Runs the gateway's relay as a plain process, finding its interpreter on `path`."""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    environment = {"PATH": str(path or os.environ["PATH"])}
    process = await asyncio.create_subprocess_exec(*gateway.relay_command(None), env=environment, **pipes)
    try:
        await gateway.attach(process.stdout, process.stdin.write)
        yield process
    finally:
        await gateway.close()
        process.stdin.close()
        await process.communicate()


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.hits.append((self.path, self.headers, body))
        page = self.server.pages.get(self.path.partition("?")[0])
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page or b"")

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def website(pages, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pages) as server:
        server.pages, server.hits = pages, []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
