"""Reads a request in any wire format, and finds what a real provider would refuse in it."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from email.message import Message
from typing import Any, NamedTuple

Json = dict[str, Any]

_WIRES = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    ":streamGenerateContent": "gemini",
    "/converse-stream": "bedrock",
    "/api/chat": "ollama",
}


class Part(NamedTuple):
    """One piece of a request's history, in a form that all wire formats share."""

    kind: str  # a role for text; otherwise call, result, thinking or image
    value: Any = ""
    id: str = ""
    name: str = ""


class Received:
    """A request that the provider received."""

    def __init__(self, wire: str, path: str, headers: Message, raw: bytes) -> None:
        self.wire = wire
        self.path = path
        self.headers = headers
        self.at = time.monotonic()
        self.size = len(raw)
        self.body = json.loads(raw)
        self.text = json.dumps(self.body, ensure_ascii=False)
        self.history = self.body.get("messages") or self.body.get("contents") or self.body.get("input") or []
        self.tools = list(_tool_names(self.body))
        self.parts = [part for message in self.history for part in _READERS[wire](message)]
        self.calls = [(part.name, part.value) for part in self.parts if part.kind == "call"]
        self.results = self.said("result")
        self.problems = [*_pairing_problems(self.parts), *self._content_problems(), *self._limit_problems()]

    @staticmethod
    def wire_of(path: str) -> str | None:
        return next((wire for ending, wire in _WIRES.items() if path.split("?")[0].endswith(ending)), None)

    def said(self, kind: str) -> list[Any]:
        return [part.value for part in self.parts if part.kind == kind]

    @property
    def output_limit(self) -> int | None:
        pattern = r'"(?:max_?(?:completion_|output_?)?tokens|num_predict)": (\d+)'
        return int(found[1]) if (found := re.search(pattern, self.text, re.IGNORECASE)) else None

    def _content_problems(self) -> Iterator[str]:
        is_strict = self.wire in ("anthropic", "bedrock")
        if re.search("[\ud800-\udfff]", self.text):
            yield "half of a surrogate pair"
        for part in self.parts:
            if part.kind in ("user", "assistant") and is_strict and not part.value.strip():
                yield "a blank text block"
            if part.kind == "thinking" and not part.value:
                yield "thinking without a signature"
            if part.kind == "call" and not isinstance(part.value, dict):
                yield "arguments that are not a JSON object"
            if part.kind == "call" and not re.fullmatch(r"[\w-]{1,64}", part.name, re.ASCII):
                yield f"the tool name {part.name!r}"
            if part.kind == "call" and (is_strict or self.wire == "chat") and not _is_id(part.id):
                yield f"the call id {part.id!r}"

    def _limit_problems(self) -> Iterator[str]:
        if len(re.findall(r'"(?:cache_control|cachePoint)":', self.text)) > 4:
            yield "over four cache breakpoints"
        budget = re.search(r'"budget_tokens": (\d+)', self.text)
        if budget and not 1024 <= int(budget[1]) < (self.output_limit or 0):
            yield "a thinking budget outside the output limit"
        if self.wire == "bedrock" and self.calls and not self.tools:
            yield "tool calls without a toolConfig"
        if "deepseek" in self.body.get("model", "") and self.tools:
            turns = [message for message in self.history if message["role"] == "assistant"]
            if not all("reasoning_content" in message for message in turns):
                yield "reasoning_content was not passed back"


def _is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,40}", text, re.ASCII))


def _pairing_problems(parts: list[Part]) -> Iterator[str]:
    ids = Counter(part.id for part in parts if part.kind == "call" and part.id)
    yield from (f"the call id {call_id} is used twice" for call_id, count in ids.items() if count > 1)
    unanswered = []
    for part in [*parts, Part("user")]:
        if part.kind == "call":
            unanswered.append(part.id)
        elif part.kind == "result" and part.id in unanswered:
            unanswered.remove(part.id)
        elif part.kind == "result":
            yield f"the result {part.id} has no call"
        elif part.kind == "user" and unanswered:
            yield f"the calls {unanswered} have no results"


def _tool_names(body: Json) -> Iterator[str]:
    for tool in body.get("tools") or body.get("toolConfig", {}).get("tools") or []:
        declared = tool.get("function_declarations") or tool.get("functionDeclarations")
        for entry in declared or [tool.get("function") or tool.get("toolSpec") or tool]:
            if "name" in entry:
                yield entry["name"]


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"text": content}] if isinstance(content, str) else content or []


def _joined(content: str | list[Json] | None) -> str:
    return "".join(block.get("text", "") for block in _blocks(content))


def _decoded(arguments: object) -> object:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        return json.loads(arguments, parse_constant=refuse) if isinstance(arguments, str) else arguments
    except ValueError:
        return None


def _chat(message: Json) -> Iterator[Part]:
    if message["role"] == "tool":
        yield Part("result", _joined(message["content"]), message.get("tool_call_id", ""))
        return
    for block in _blocks(message.get("content")):
        yield Part(message["role"], block["text"]) if "text" in block else Part("image")
    yield from (Part("image") for _ in message.get("images") or [])
    for made in message.get("tool_calls") or []:
        function = made["function"]
        yield Part("call", _decoded(function["arguments"]), made.get("id", ""), function["name"])


def _responses(item: Json) -> Iterator[Part]:
    if item.get("type") == "function_call":
        yield Part("call", _decoded(item["arguments"]), item["call_id"], item["name"])
    elif item.get("type") == "function_call_output":
        yield Part("result", _joined(item["output"]), item["call_id"])
    elif item.get("type") == "reasoning":
        yield Part("thinking", item.get("encrypted_content"))
    else:
        yield from _chat(item)


def _anthropic(message: Json) -> Iterator[Part]:
    for block in _blocks(message["content"]):
        if "text" in block:
            yield Part(message["role"], block["text"])
        elif block["type"] == "tool_use":
            yield Part("call", block["input"], block["id"], block["name"])
        elif block["type"] == "tool_result":
            yield Part("result", _joined(block.get("content")), block["tool_use_id"])
        elif block["type"] == "image":
            yield Part("image")
        else:
            yield Part("thinking", block.get("signature") or block.get("data"))


def _gemini(message: Json) -> Iterator[Part]:
    for part in message["parts"]:
        if made := part.get("function_call") or part.get("functionCall"):
            yield Part("call", made["args"], name=made["name"])
        elif result := part.get("function_response") or part.get("functionResponse"):
            yield Part("result", result["response"].get("content", result["response"]))
        elif "text" in part:
            yield Part("assistant" if message["role"] == "model" else "user", part["text"])
        else:
            yield Part("image")


def _bedrock(message: Json) -> Iterator[Part]:
    for block in message["content"]:
        if "text" in block:
            yield Part(message["role"], block["text"])
        elif made := block.get("toolUse"):
            yield Part("call", made["input"], made["toolUseId"], made["name"])
        elif result := block.get("toolResult"):
            yield Part("result", _joined(result["content"]), result["toolUseId"])
        elif thought := block.get("reasoningContent"):
            yield Part("thinking", thought["reasoningText"].get("signature"))
        elif "image" in block:
            yield Part("image")


_READERS: dict[str, Callable[[Json], Iterator[Part]]] = {
    "chat": _chat,
    "ollama": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
