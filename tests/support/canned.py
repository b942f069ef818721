"""A server on loopback that gives fixed answers, for what a sound service would never send."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


def frames(*sent):
    body = "".join(f"data: {json.dumps(frame, ensure_ascii=False)}\r\n\r\n" for frame in sent)
    return 200, {"Content-Type": "text/event-stream"}, body


@contextmanager
def canned(*answers):
    """Each answer is a status, headers and a body. Gives the URL, and the paths that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answers[min(len(asked), len(answers) - 1)]
            asked.append(self.path)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
