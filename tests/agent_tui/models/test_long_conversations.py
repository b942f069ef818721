"""A step sends the model process only its new messages. The provider sees no difference."""

from copy import deepcopy
from dataclasses import replace

import pytest

from agent_tui.models import frames
from agent_tui.models.frames import IncrementTracker
from agent_tui.models.protocol import Image, Message, Request
from agent_tui.models.token_estimates import estimate_input
from agent_tui.models.worker.history import Conversation, Conversations
from agent_tui.models.worker.target import Target
from agent_tui.testbed import sh, together
from agent_tui_sessions.records import ToolCall
from tests.support.conversations import OPENING, TOOLS

WIRES = ["openai", "responses", "azure", "anthropic", "gemini", "openrouter", "deepseek", "bedrock"]
SIGNATURE = "c2lnbmVk"
PICTURE = Image("image/png", b"\x89PNG\r\n\x1a\n" + bytes(24))


def turn(number):
    call = ToolCall(id=f"old_{number}", name="shell", arguments='{"command": "ls"}')
    return [Message("assistant", calls=[call]), Message("tool", f"naïve {number}", call=call)]


def long_history():
    return [*OPENING, *(message for number in range(4) for message in turn(number))]


@pytest.mark.asyncio(loop_scope="session")
@pytest.mark.parametrize("wire", WIRES)
async def test_the_provider_gets_what_litellm_makes_of_the_whole_history(talk, wire):
    talk.messages = long_history()
    talk.messages.insert(6, Message("user", "See this.", images=[PICTURE]))
    thinking = replace(together(sh("a"), sh("b")), text="Both.", reasoning="Hm.", signature=SIGNATURE)
    for answer in [thinking, sh("plain"), None, thinking, sh("last")]:
        if answer is None:
            talk.add("Now the docs.")
            continue
        request_as_new = type(talk)(talk.model, talk.provider)
        request_as_new.messages = deepcopy(talk.messages)
        await request_as_new.ask(wire, answer, effort="low")
        await talk.ask(wire, answer, effort="low")

        whole, stepwise = talk.provider.requests[-2:]
        assert stepwise.body == whole.body
        assert stepwise.headers.get("anthropic-beta") == whole.headers.get("anthropic-beta")


@pytest.mark.asyncio(loop_scope="session")
@pytest.mark.parametrize("wire", ["responses", "anthropic", "gemini"])
async def test_nor_does_a_rewind_a_compaction_or_a_new_effort_show(talk, wire):
    talk.messages = [*long_history(), *(it for number in range(20, 26) for it in turn(number))]
    changes = [
        lambda messages: messages,
        lambda messages: messages[:-6],
        lambda messages: [*messages[:9], replace(messages[9], text="[Shortened]"), *messages[10:]],
    ]
    for change in changes:
        talk.messages = change(talk.messages)
        for effort in ("low", "low", "high"):
            request_as_new = type(talk)(talk.model, talk.provider)
            request_as_new.messages = deepcopy(talk.messages)
            for asker in (request_as_new, talk):
                await asker.ask(wire, sh("a"), effort=effort, context_window=20_000)
            whole, stepwise = talk.provider.requests[-2:]
            assert stepwise.body == whole.body


def test_the_size_that_bounds_a_reply_is_the_same_step_by_step():
    conversation, messages = Conversation(), [*OPENING, Message("user", "See.", images=[PICTURE])]
    for number in range(20):
        messages = [*messages, *turn(number)]
        request = Request("openai/gpt-4o", messages, TOOLS)
        history = conversation.history_for(request, Target.of(request))
        assert history.input_tokens == estimate_input(request)


def test_only_new_messages_cross_and_both_ends_forget_together(monkeypatch):
    monkeypatch.setattr(frames, "MAX_CONVERSATIONS", 2)
    client, process = IncrementTracker(), Conversations()

    def crossing(messages):
        request = Request("any", messages, TOOLS)
        with client.sending(request) as increment:
            assert process.receive(increment)[0] == request
        return len(increment.request.messages)

    first, second, third = ([OPENING[0], Message("user", "The same words.")] for _ in range(3))
    assert [crossing(first), crossing(second), crossing(first)] == [2, 2, 0]
    first += turn(1)
    assert crossing(first) == 2
    assert [crossing(third), crossing(first), crossing(second)] == [2, 0, 2]
    assert crossing([Message("system", "A new system prompt."), *first[1:]]) == 4
    assert len(process._kept) == 2
