"""Requests to the scripted provider through a real model process."""

import pytest

from agent_tui.models.protocol import Message, ModelError, Request
from agent_tui.models.retries import MAX_ADJUSTMENTS
from agent_tui.testbed import say
from agent_tui.testbed.provider import MODELS

TOOLS = [
    {
        "name": "shell",
        "description": "Runs a command.",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}},
    }
]
OPENING = (Message("system", "You write code."), Message("user", "Fix the bug."))


class Conversation:
    """Keeps the history as the engine does: each reply, and then a result for each of its calls."""

    def __init__(self, model, provider):
        self.model = model
        self.provider = provider
        self.messages = list(OPENING)
        self.deltas = []

    @property
    def sent(self):
        return self.provider.requests[-1]

    def streamed(self, kind):
        return "".join(text for delta_kind, text in self.deltas if delta_kind == kind)

    def add(self, text, **fields):
        self.messages.append(Message("user", text, **fields))

    async def ask(self, wire, *answers, **fields):
        self.provider.script += answers
        fields = {"model": MODELS[wire][0], "tools": TOOLS, "api_base": self.provider.api_base(wire)} | fields
        request = Request(messages=list(self.messages), **fields)
        reply = await self.model.complete(request, lambda *delta: self.deltas.append(delta))
        kept = {name: getattr(reply, name) for name in ("text", "reasoning", "opaque", "calls")}
        self.messages.append(Message("assistant", model=request.model, **kept))
        self.messages += [Message("tool", f"ran {call.arguments}", call=call) for call in reply.calls]
        return reply

    async def insist(self, wire, refuse, **fields):
        """Asks until `refuse(request)` gives no refusal. Returns the notice of each adjustment."""
        self.provider.script = [lambda request: refuse(request) or say()] * 50
        notices = []
        try:
            for _ in range(MAX_ADJUSTMENTS):
                try:
                    await self.ask(wire, **fields)
                    return notices
                except ModelError as error:
                    if error.kind != "adjusted":
                        raise
                    notices.append(str(error))
            raise AssertionError(f"The adjustments do not end: {notices}")
        finally:
            self.provider.script.clear()

    async def fault(self, wire, *answers, **fields):
        with pytest.raises(ModelError) as caught:
            await self.ask(wire, *answers, **fields)
        return caught.value
