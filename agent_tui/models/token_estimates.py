"""Likely token counts, for when the provider gives none. `core.tokens` errs on the high side instead."""

import json
from collections.abc import Sequence

from agent_tui_sessions.records import Usage

from .protocol import Message, Reply, Request

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500


def estimate_input(request: Request) -> int:
    return input_bytes(request) // BYTES_PER_TOKEN


def input_bytes(request: Request) -> int:
    return len(json.dumps(list(request.tools), default=dict)) + history_bytes(request.messages)


def history_bytes(messages: Sequence[Message]) -> int:
    """The size of messages. Bytes, unlike rounded tokens, can be added up a step at a time."""
    images = sum(len(message.images) for message in messages)
    return sum(map(byte_size, messages)) + images * TOKENS_PER_IMAGE * BYTES_PER_TOKEN


def estimate_output(reply: Reply) -> int:
    return -(-byte_size(reply) // BYTES_PER_TOKEN)


def estimate_usage(request: Request, reply: Reply) -> Usage:
    output = estimate_output(reply)
    return Usage(
        input_tokens=estimate_input(request), output_tokens=min(output, request.max_output_tokens or output)
    )


def byte_size(message: Message | Reply) -> int:
    texts = [message.text, message.reasoning, *(call.name + call.arguments for call in message.calls)]
    return sum(len(text) if text.isascii() else len(text.encode(errors="replace")) for text in texts)
