"""Encodes an `Answer` in each provider's streaming format, as its content events and its closing events."""

import json
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import uuid4

from .answers import Answer, Tokens
from .provider_requests import Json

Stream = tuple[list[bytes], list[bytes]]


def sse(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def chat_chunk(delta: Json | None = None, finish: str | None = None, **fields: Any) -> bytes:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    head = {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    return sse(head | {"choices": choices} | fields)


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def _new_id() -> str:
    return f"call_{uuid4().hex[:16]}"


def _finish(answer: Answer, stop: str, calls: str, limit: str) -> str:
    return limit if answer.at_limit else calls if answer.calls else stop


def _chat(answer: Answer, tokens: Tokens) -> Stream:
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    for word in _words(answer.reasoning):
        deltas.append({"reasoning_content": word, "reasoning": word})
        if answer.signature:
            deltas[-1]["reasoning_details"] = [{"type": "reasoning.text", "index": 0, "text": word}]
    if answer.signature:
        signed = {"type": "reasoning.text", "index": 0, "signature": answer.signature}
        deltas.append({"reasoning_details": [signed]})
    deltas += [{"content": word} for word in _words(answer.text)]
    for index, (name, arguments) in enumerate(answer.calls):
        opening = {"id": _new_id(), "type": "function", "function": {"name": name, "arguments": ""}}
        pieces: list[Json] = [opening, *({"function": {"arguments": half}} for half in _halves(arguments))]
        deltas += [{"tool_calls": [{"index": index} | piece]} for piece in pieces]
    usage = {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_write},
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    } | ({} if answer.cost is None else {"cost": answer.cost})
    ending = [chat_chunk({}, _finish(answer, "stop", "tool_calls", "length"))]
    ending += [chat_chunk(usage=usage)] * answer.reports_usage
    return [chat_chunk(delta) for delta in deltas], [*ending, b"data: [DONE]\n\n"]


def _response_items(answer: Answer) -> Iterator[tuple[Json, Json, str, Sequence[str]]]:
    """Each output item, what it looks like before its deltas, their type, and the deltas."""
    if answer.reasoning:
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": answer.signature}
        yield item, {"summary": []}, "reasoning_summary_text", _words(answer.reasoning)
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        item = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
        yield item, {"content": []}, "output_text", _words(answer.text)
    for name, arguments in answer.calls:
        item = {"type": "function_call", "id": f"fc_{uuid4().hex}", "call_id": _new_id(), "name": name}
        yield (
            item | {"arguments": arguments},
            {"arguments": ""},
            "function_call_arguments",
            _halves(arguments),
        )


def _responses(answer: Answer, tokens: Tokens) -> Stream:
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": []}
    events: list[Json] = [{"type": "response.created", "response": head | {"status": "in_progress"}}]
    output = []
    for index, (item, blank, kind, deltas) in enumerate(_response_items(answer)):
        where = {"output_index": index, "item_id": item["id"], "content_index": 0, "summary_index": 0}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | blank})
        events += [{"type": f"response.{kind}.delta", "delta": delta} | where for delta in deltas]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        output.append(item)
    usage = {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_write},
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }
    status = "incomplete" if answer.at_limit else "completed"
    response = head | {"status": status, "output": output, "usage": usage if answer.reports_usage else None}
    response["incomplete_details"] = {"reason": "max_output_tokens"} if answer.at_limit else None
    return [sse(event) for event in events], [sse({"type": f"response.{status}", "response": response})]


def anthropic_block(index: int, opening: Json, deltas: list[Json]) -> list[bytes]:
    events: list[Json] = [{"type": "content_block_start", "content_block": opening}]
    events += [{"type": "content_block_delta", "delta": delta} for delta in deltas]
    return [sse(event | {"index": index}) for event in [*events, {"type": "content_block_stop"}]]


def _anthropic(answer: Answer, tokens: Tokens) -> Stream:
    blocks: list[tuple[Json, list[Json]]] = []
    if answer.reasoning or answer.signature:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(answer.reasoning)]
        deltas += [{"type": "signature_delta", "signature": answer.signature}] * bool(answer.signature)
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.text:
        deltas = [{"type": "text_delta", "text": word} for word in _words(answer.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for name, arguments in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(arguments)]
        blocks.append(({"type": "tool_use", "id": _new_id(), "name": name, "input": {}}, deltas))
    usage = {
        "input_tokens": tokens.input - tokens.cached - tokens.cache_write,
        "cache_read_input_tokens": tokens.cached,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    content = [sse({"type": "message_start", "message": message | {"usage": usage}})]
    content += [event for index, block in enumerate(blocks) for event in anthropic_block(index, *block)]
    stop = {"stop_reason": _finish(answer, "end_turn", "tool_use", "max_tokens")}
    closing = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": tokens.output}}
    return content, [sse(closing), sse({"type": "message_stop"})]


def _gemini(answer: Answer, tokens: Tokens) -> Stream:
    def chunk(parts: list[Json], **fields: Any) -> Json:
        return {"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}} | fields]}

    signed = {"thoughtSignature": answer.signature} if answer.signature else {}
    parts: list[Json] = [{"text": word, "thought": True} for word in _words(answer.reasoning)]
    parts += [{"text": word} for word in _words(answer.text)]
    for name, arguments in answer.calls:
        parts.append({"functionCall": {"name": name, "args": json.loads(arguments)}} | signed)
        signed = {}  # of parallel calls, only the first is signed
    last = chunk([{"text": ""} | signed], finishReason=_finish(answer, "STOP", "STOP", "MAX_TOKENS"))
    if answer.reports_usage:
        last["usageMetadata"] = {
            "promptTokenCount": tokens.input,
            "cachedContentTokenCount": tokens.cached,
            "candidatesTokenCount": tokens.output - tokens.reasoning,
            "thoughtsTokenCount": tokens.reasoning,
            "totalTokenCount": tokens.input + tokens.output,
        }
    return [sse(chunk([part])) for part in parts], [sse(last)]


def _aws_event(kind: str, **payload: Any) -> bytes:
    """One message of AWS's binary event stream: lengths, headers and payload, under two checksums."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def _bedrock(answer: Answer, tokens: Tokens) -> Stream:
    thoughts = [{"text": word} for word in _words(answer.reasoning)]
    thoughts += [{"signature": answer.signature}] * bool(answer.signature)
    blocks: list[tuple[Json | None, list[Json]]] = [
        (None, [{"reasoningContent": thought} for thought in thoughts])
    ]
    blocks.append((None, [{"text": word} for word in _words(answer.text)]))
    for name, arguments in answer.calls:
        opening = {"toolUse": {"toolUseId": _new_id(), "name": name}}
        blocks.append((opening, [{"toolUse": {"input": half}} for half in _halves(arguments)]))
    content = [_aws_event("messageStart", role="assistant")]
    for index, (start, deltas) in enumerate(block for block in blocks if block[1]):
        content += [_aws_event("contentBlockStart", contentBlockIndex=index, start=start)] * bool(start)
        content += [_aws_event("contentBlockDelta", contentBlockIndex=index, delta=delta) for delta in deltas]
        content.append(_aws_event("contentBlockStop", contentBlockIndex=index))
    usage = {
        "inputTokens": tokens.input - tokens.cached - tokens.cache_write,
        "cacheReadInputTokens": tokens.cached,
        "cacheWriteInputTokens": tokens.cache_write,
        "outputTokens": tokens.output,
        "totalTokens": tokens.input + tokens.output,
    }
    ending = [_aws_event("messageStop", stopReason=_finish(answer, "end_turn", "tool_use", "max_tokens"))]
    return content, ending + [_aws_event("metadata", usage=usage, metrics={})] * answer.reports_usage


def _ollama(answer: Answer, tokens: Tokens) -> Stream:
    def line(message: Json, **fields: Any) -> bytes:
        head = {"model": "scripted", "created_at": "2030-01-01T00:00:00Z", "done": False}
        whole = head | {"message": {"role": "assistant", "content": ""} | message} | fields
        return json.dumps(whole).encode() + b"\n"

    messages: list[Json] = [{"thinking": word} for word in _words(answer.reasoning)]
    messages += [{"content": word} for word in _words(answer.text)]
    for name, arguments in answer.calls:
        messages.append({"tool_calls": [{"function": {"name": name, "arguments": json.loads(arguments)}}]})
    counts = {"prompt_eval_count": tokens.input, "eval_count": tokens.output} if answer.reports_usage else {}
    last = line({}, done=True, done_reason=_finish(answer, "stop", "stop", "length"), **counts)
    return [line(message) for message in messages], [last]


ENCODERS = {
    "chat": ("text/event-stream", _chat),
    "responses": ("text/event-stream", _responses),
    "anthropic": ("text/event-stream", _anthropic),
    "gemini": ("text/event-stream", _gemini),
    "bedrock": ("application/vnd.amazon.eventstream", _bedrock),
    "ollama": ("application/x-ndjson", _ollama),
}
