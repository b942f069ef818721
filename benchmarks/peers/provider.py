"""A provider that answers at once with the next tool call. It never parses a request, so it costs little."""

import json
import socketserver
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """A tool call, and a check of the next request or of the disk that shows that it worked."""

    kind: str
    call: tuple[str, Json]
    worked: Callable[[bytes], bool]


@dataclass
class Script:
    """What one run is told to do, and what was seen of it."""

    steps: Sequence[Step]
    at_end: Callable[[], None] = lambda: None  # called while the agent is still alive
    asked: list[float] = field(default_factory=list)
    answered: list[float] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def next_call(self, body: bytes) -> tuple[str, str, Json] | None:
        done = len(self.asked)
        self.asked.append(time.perf_counter())
        if 0 < done <= len(self.steps) and not self.steps[done - 1].worked(body):
            after = body.rpartition(b"call_%d" % done)[2][:600].decode(errors="replace")
            self.failed.append(f"Step {done}, {self.steps[done - 1].call}, did not work: {after}")
        if done < len(self.steps):
            return f"call_{done + 1}", *self.steps[done].call
        self.at_end()
        return None

    @property
    def seconds(self) -> list[float]:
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
        call = script.next_call(body) if is_step else None
        is_streamed = body.rfind(b'"stream":true') >= 0 or body.rfind(b'"stream": true') >= 0
        endpoint = request_line.split()[1].partition(b"?")[0].rpartition(b"/")[2]
        write = {b"messages": _anthropic, b"responses": _responses}.get(endpoint, _openai)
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
    head = {
        "id": "scripted",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-5",
        "usage": usage,
    }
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
    yield from _named_events(events)


def _responses(call: tuple[str, str, Json] | None, tokens: int, is_streamed: bool) -> Iterator[str]:
    item: Json = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done."}],
    }
    if call:
        item = {
            "type": "function_call",
            "call_id": call[0],
            "name": call[1],
            "arguments": json.dumps(call[2]),
        }
    usage = {"input_tokens": tokens, "output_tokens": 20, "total_tokens": tokens + 20}
    events: Json = {
        "response.created": {"response": {"id": "scripted"}},
        "response.output_item.done": {"output_index": 0, "item": item},
        "response.completed": {"response": {"id": "scripted", "usage": usage}},
    }
    return _named_events(events)


def _named_events(events: Json) -> Iterator[str]:
    for name, event in events.items():
        yield f"event: {name}\ndata: {json.dumps({'type': name} | event)}\n\n"
