"""An embedder that needs no download, and a provider of embeddings on the loopback."""

import json
import math
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_tui.models.embeddings import local
from agent_tui.models.embeddings.protocol import EmbedderUnavailable
from agent_tui_sessions.memory.words import terms

SYNONYMS = {"postgresql": "database", "customer": "user", "records": "data", "ship": "releases"}


def vector_of(text, size=250):
    """A bag of words, in which a few mean the same."""
    vector = [0.0] * size
    for word in terms(text) or ["nothing"]:
        vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % size] += 1
    length = math.hypot(*vector)
    return [number / length for number in vector]


class FakeEmbedder:
    def __init__(self, name="fake", size=250):
        self.name = name
        self.size = size
        self.is_ready = True
        self.failure = ""
        self.gate = None  # an event to wait for, as for a download
        self.texts = []

    async def embed(self, texts):
        if self.gate:
            await self.gate.wait()
        if self.failure:
            raise EmbedderUnavailable(self.failure)
        self.texts += texts
        return [vector_of(text, self.size) for text in texts]

    async def close(self):
        pass


@pytest.fixture
def embedder(monkeypatch):
    """Stands in for the local model."""
    fake = FakeEmbedder()
    monkeypatch.setattr(local, "LocalEmbedder", lambda on_progress: fake)
    return fake


@contextmanager
def serving(answer):
    """Gives the URL of a server. `answer(path, JSON body or None)` returns the status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self.path, json.loads(sent) if sent else None)
            self.send_response(status)
            for name, value in {"Content-Length": len(body.encode()), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def embeddings_api(path, request):
    """OpenAI's and Ollama's. Every text is billed as 1,000 tokens, and the vectors are not of length 1."""
    headers = {"Content-Type": "application/json"}
    texts = request["input"]
    if request["model"] == "missing":
        return 404, headers, json.dumps({"error": {"message": "No such model."}})
    vectors = [[3 * number for number in vector_of(text)] for text in texts]
    tokens = 1000 * len(texts)
    if re.search("/api/embed$", path):
        return 200, headers, json.dumps({"embeddings": vectors, "prompt_eval_count": tokens})
    data = [{"object": "embedding", "index": index, "embedding": it} for index, it in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return 200, headers, json.dumps({"object": "list", "data": data[::-1], "model": "m", "usage": usage})
