"""MCP servers for tests: one on stdio, and one on HTTP that is its own authorisation server."""

import base64
import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from agent_tui.core.signals import Notice
from agent_tui_sessions.events import ToolFinished
from tests.support import mcp_fake
from tests.support.engines import logged


def fake(folder, *fault, **more):
    return {"command": sys.executable, "args": ["-IS", mcp_fake.__file__, str(folder), *fault], **more}


def pids(folder):
    path = folder / "pids"
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def results(engine):
    return logged(engine, ToolFinished)


async def notices(closed_engine):
    return "\n".join([it.text async for it in closed_engine.subscribe() if isinstance(it, Notice)])


class GuardedServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.base}/mcp"
        self.valid = set()
        self.grants = []
        self.challenge = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        base, address = self.server.base, urlsplit(self.path)
        if address.path.startswith("/.well-known/oauth-protected-resource"):
            self._send(200, {"resource": self.server.url, "authorization_servers": [base]})
        elif address.path == "/.well-known/oauth-authorization-server":
            points = {"authorization": "authorize", "token": "token", "registration": "register"}
            about = {f"{name}_endpoint": f"{base}/{path}" for name, path in points.items()}
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self._send(200, {"issuer": base, **about, **supported})
        elif address.path == "/authorize":
            query = dict(parse_qsl(address.query))
            self.server.challenge = query["code_challenge"]
            back = urlencode({"code": "granted", "state": query["state"]})
            self._send(302, Location=f"{query['redirect_uri']}?{back}")
        else:
            self._send(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == "/register":
            self._send(201, json.loads(body) | {"client_id": "client"})
        elif self.path == "/token":
            self._token(dict(parse_qsl(body)))
        elif self.headers.get("Authorization", "").removeprefix("Bearer ") not in self.server.valid:
            where = f"{self.server.base}/.well-known/oauth-protected-resource/mcp"
            self._send(401, **{"WWW-Authenticate": f'Bearer resource_metadata="{where}"'})
        else:
            reply = mcp_fake.answer(json.loads(body))
            self._send(200 if reply else 202, reply)

    def _token(self, form):
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_proven = base64.urlsafe_b64encode(digest).decode().rstrip("=") == self.server.challenge
        if not (is_proven or form.get("refresh_token") == "again"):
            return self._send(400, {"error": "invalid_grant"})
        self.server.grants.append(form["grant_type"])
        token = f"access-{len(self.server.grants)}"
        self.server.valid.add(token)
        return self._send(200, {"access_token": token, "token_type": "Bearer", "refresh_token": "again"})

    def _send(self, status, value=None, **headers):
        body = json.dumps(value).encode() if value else b""
        self.send_response(status)
        for name, text in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(body)
