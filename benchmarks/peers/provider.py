"""A provider that answers at once with the next command. It never parses a request, so it costs little."""

import json
import socketserver
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# The shell has to do the sum, so the mark is in a request only if the command really ran.
MARK = 7_000_000


@dataclass
class Script:
    """What one run is told to do, and what was seen of it."""

    tool: str
    commands: Sequence[str]  # each is followed by the echo of its mark
    last_command: str | None  # for an agent that cannot end on plain text
    at_request: Callable[[int], None] = lambda done: None  # its time is not counted
    asked: list[float] = field(default_factory=list)
    answered: list[float] = field(default_factory=list)
    unproven: list[int] = field(default_factory=list)

    def next_command(self, body: bytes) -> str | None:
        done = len(self.asked)
        self.asked.append(time.perf_counter())
        if done and body.rfind(b"ran-%d" % (MARK + done)) < 0:
            self.unproven.append(done)
        self.at_request(done)
        if done < len(self.commands):
            return f"{self.commands[done]}echo ran-$(({MARK} + {done + 1}))"
        return self.last_command

    @property
    def steps(self) -> list[float]:
        """From each answer to the next request: all of it is the agent's time."""
        return [asked - answered for answered, asked in zip(self.answered, self.asked[1:], strict=False)]


class Provider(socketserver.ThreadingTCPServer):
    daemon_threads = True
    script: Script

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Provider

    def handle(self) -> None:
        try:
            while line := self.rfile.readline():
                self._answer(line, self.rfile.read(self._body_size()))
        except ConnectionError:
            pass

    def _body_size(self) -> int:
        size = 0
        while header := self.rfile.readline().strip().lower():
            if header.startswith(b"content-length:"):
                size = int(header.partition(b":")[2])
        return size

    def _answer(self, request_line: bytes, body: bytes) -> None:
        script = self.server.script
        is_step = body.rfind(b'"tools":') >= 0  # a request without tools asks for a title or a summary
        command = script.next_command(body) if is_step else None
        call = (f"call_{len(script.asked)}", script.tool, {"command": command}) if command else None
        is_streamed = body.rfind(b'"stream":true') >= 0 or body.rfind(b'"stream": true') >= 0
        write = _anthropic if b"/messages" in request_line else _openai
        content = "".join(write(call, len(body) // 4, is_streamed)).encode()
        kind = "text/event-stream" if is_streamed else "application/json"
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(content)}\r\n\r\n"
        if is_step:
            script.answered.append(time.perf_counter())
        self.wfile.write(head.encode() + content)


def _openai(call: tuple[str, str, Json] | None, tokens: int, is_streamed: bool) -> Iterator[str]:
    message: Json = {"role": "assistant", "content": None if call else "Done."}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        message["tool_calls"] = [{"index": 0, "id": call[0], "type": "function", "function": function}]
    ending = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
    head = {"id": "scripted", "created": 1, "model": "gpt-4.1"}
    if not is_streamed:
        choices = [ending | {"message": message}]
        yield json.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage})
        return
    for chunk in (
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [ending | {"delta": {}}]},
        {"choices": [], "usage": usage},
    ):
        yield f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _anthropic(call: tuple[str, str, Json] | None, tokens: int, is_streamed: bool) -> Iterator[str]:
    block: Json = {"type": "text", "text": "Done."}
    opening: Json = {"text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}
        opening = {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    usage = {"input_tokens": tokens, "output_tokens": 20}
    head = {"id": "scripted", "type": "message", "role": "assistant", "model": "claude", "usage": usage}
    if not is_streamed:
        yield json.dumps(head | ending | {"content": [block]})
        return
    events: Json = {
        "message_start": {"message": head | {"content": []}},
        "content_block_start": {"index": 0, "content_block": block | opening},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": ending, "usage": usage},
        "message_stop": {},
    }
    for name, event in events.items():
        yield f"event: {name}\ndata: {json.dumps({'type': name} | event)}\n\n"
