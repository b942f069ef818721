"""A scripted model provider on loopback. It speaks each wire format, and refuses what real providers refuse.

with Provider() as provider:
    provider.script = [sh("pytest"), fail(429, "Slow down", retry_after=1), say("Done.")]
    run("agent-tui", "--batch", *provider.flags("anthropic"), "Fix it", env=provider.environment())
    assert provider.requests[-1].results == [...]
"""

import json
import select
import threading
import time
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agent_tui.errors import UsageError

from .answers import Answer, Tokens, fail, say
from .faults import REPLY_KINDS, Fault, Faults, FaultSchedule, refusal, spoiled
from .provider_requests import Received
from .provider_streams import ENCODERS

KEY = "sk-scripted-0123456789abcdef"

# A model for each way of reaching a provider, and the path that its api_base ends in.
MODELS = {
    "openai": ("openai/gpt-4o", "/v1"),
    "responses": ("openai/responses/gpt-5.4", "/v1"),
    "anthropic": ("anthropic/claude-haiku-4-5", ""),
    "gemini": ("gemini/gemini-3.1-pro-preview", ""),
    "azure": ("azure/gpt-4o", ""),
    "bedrock": ("bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0", ""),
    "openrouter": ("openrouter/anthropic/claude-haiku-4.5", "/api/v1"),
    "deepseek": ("deepseek/deepseek-v4-pro", "/v1"),
    "ollama": ("ollama/qwen3:8b", ""),
    "lm_studio": ("lm_studio/qwen/qwen3-8b", "/v1"),
    "llama_cpp": ("llama_cpp/qwen3-8b.gguf", "/v1"),
}

_KEYS = {
    name: {f"{name.upper()}_API_KEY": KEY}
    for name in ("openai", "anthropic", "gemini", "azure", "openrouter", "deepseek")
}
_KEYS["bedrock"] = {
    "AWS_ACCESS_KEY_ID": "AKIASCRIPTED00000000",
    "AWS_SECRET_ACCESS_KEY": KEY,
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}

ScriptLine = Answer | Callable[[Received], Answer]


def check_wire(wire: str) -> None:
    if wire not in MODELS:
        raise UsageError(f"There is no wire {wire!r}. Choose from {', '.join(MODELS)}.")


class Provider(ThreadingHTTPServer):
    """An HTTP server that answers from `script` and records `requests`. Use it in `with`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(
        self, script: Iterable[ScriptLine] = (), *, port: int = 0, faults: Faults | None = None
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = list(script)  # used up from the front; then "Finished."
        self.requests: list[Received] = []
        self.refusals: list[str] = []  # what was wrong with malformed requests
        self.window: int | None = None  # in tokens of four bytes; a larger request is refused
        self.summary: str | None = None  # if set, it answers requests without tools, which are not recorded
        self.pages: dict[str, Any] = {}  # path -> JSON, for everything but completions
        self.fault_schedule = FaultSchedule(faults)
        self._errors: list[BaseException] = []  # raised by lines of the script
        self.stalling = threading.Event()
        self.hung_up = threading.Event()  # the client has closed a stalled stream
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        if self._errors:
            raise self._errors[0]
        if self.refusals:
            raise AssertionError(f"A real provider would have refused: {self.refusals}")

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Prints nothing, as tests cancel and kill clients on purpose."""

    def api_base(self, wire: str = "openai") -> str:
        return self.url + MODELS[wire][1]

    def flags(self, wire: str = "openai") -> list[str]:
        return ["--model", MODELS[wire][0], "--api-base", self.api_base(wire)]

    def environment(self, wire: str | None = None) -> dict[str, str]:
        """Variables with fake keys for one wire.

        Without `wire`: for all, and local servers' URLs point here.
        """
        if wire:
            return dict(_KEYS.get(MODELS[wire][0].partition("/")[0], {}))
        local = ("OLLAMA_HOST", "OLLAMA_API_BASE", "LM_STUDIO_API_BASE", "LLAMA_CPP_API_BASE")
        keys = {name: value for variables in _KEYS.values() for name, value in variables.items()}
        return keys | dict.fromkeys(local, self.url)

    def take_refusals(self) -> list[str]:
        taken, self.refusals = self.refusals, []
        return taken

    def answer(self, request: Received) -> Answer:
        if request.problems:
            self.refusals += request.problems
            return fail(400, "; ".join(request.problems))
        if self.window and request.size // 4 > self.window:
            return fail(400, f"The input exceeds the context window of {self.window} tokens.")
        fault = self.fault_schedule.draw("request", REPLY_KINDS)
        if fault and fault.kind == "refused":
            self.fault_schedule.fired.append(fault)
            return refusal(fault)
        if self.summary and not request.tools:
            return self._with_fault(say(self.summary), fault)
        self.requests.append(request)
        line = self.script.pop(0) if self.script else say()
        whole = self._answer_of(line, request)
        answer = self._with_fault(whole, fault)
        if answer.broken and not whole.broken:
            self.script.insert(0, line)  # the client never gets it, and will ask again
        return answer

    def _with_fault(self, answer: Answer, fault: Fault | None) -> Answer:
        """Applies the fault, unless the script itself gave a broken or raw answer."""
        if fault is None or answer.body is not None or answer.broken:
            return answer
        self.fault_schedule.fired.append(fault)
        return spoiled(answer, fault)

    def _answer_of(self, line: ScriptLine, request: Received) -> Answer:
        try:
            answer = line(request) if callable(line) else line
            if not isinstance(answer, Answer):
                raise TypeError(f"A script's line must be or return an Answer, such as say(...): {answer!r}")
        except BaseException as error:  # pytest's own failures are no `Exception`
            self._errors.append(error)
            return fail(400, "A line of the script raised an exception.")
        return answer


class _Handler(BaseHTTPRequestHandler):
    server: Provider
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._send_page(None)

    def do_POST(self) -> None:
        try:
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            if not (wire := Received.wire_of(self.path)):
                return self._send_page(json.loads(raw))
            request = Received(wire, self.path, self.headers, raw)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            malformed = fail(400, f"The request is not in this provider's format ({error!r}).")
            return self._send(malformed, "application/json", [malformed.body or b""])
        answer = self.server.answer(request)
        content_type, encode = ENCODERS[wire]
        if answer.body is not None:
            pieces = [answer.body]
        else:
            content, ending = encode(answer, answer.tokens or Tokens(request.size // 4, 20))
            pieces = content[: round(len(content) * answer.share)] if answer.broken else content + ending
        return self._send(answer, content_type if answer.status == 200 else "application/json", pieces)

    def _send_page(self, asked: object) -> None:
        page = self.server.pages.get(self.path)
        page = page(asked) if callable(page) else page
        self._send(
            Answer(status=404 if page is None else 200), "application/json", [json.dumps(page).encode()]
        )

    def _send(self, answer: Answer, content_type: str, pieces: list[bytes]) -> None:
        self.send_response(answer.status)
        headers = {"Content-Type": content_type, "Transfer-Encoding": "chunked"} | answer.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self._write([b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces if piece], answer.seconds)
        if answer.broken == "stalled":
            self.server.stalling.set()
            if select.select([self.connection], [], [], 120)[0]:
                self.server.hung_up.set()
        if answer.broken in ("dropped", "stalled"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _write(self, chunks: list[bytes], seconds: float) -> None:
        for chunk in chunks if seconds else [b"".join(chunks)]:
            time.sleep(seconds / max(len(chunks), 1))
            self.wfile.write(chunk)
