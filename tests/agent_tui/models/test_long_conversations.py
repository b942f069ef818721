"""A step sends the process, and has litellm translate, only what is new. The provider sees no difference."""

import json
from copy import deepcopy
from dataclasses import replace

import httpx
import pytest

from agent_tui.models import frames
from agent_tui.models.frames import Increments
from agent_tui.models.protocol import Image, Message, ModelError, Request
from agent_tui.models.token_estimates import estimate_input
from agent_tui.models.worker import abridging, release
from agent_tui.models.worker.conversations import Conversation, Conversations
from agent_tui.models.worker.target import Target
from agent_tui.testbed import sh, together
from agent_tui_sessions.records import ToolCall
from tests.support.conversations import OPENING, TOOLS

ABRIDGED = ["openai", "responses", "azure", "anthropic", "gemini", "openrouter", "deepseek"]
SIGNATURE = "c2lnbmVk"
PICTURE = Image("image/png", b"\x89PNG\r\n\x1a\n" + bytes(24))


def turn(number):
    call = ToolCall(id=f"old_{number}", name="shell", arguments='{"command": "ls"}')
    return [Message("assistant", calls=[call]), Message("tool", f"naïve {number}", call=call)]


def long_history():
    return [*OPENING, *(message for number in range(abridging.MIN_TURNS) for message in turn(number))]


@pytest.mark.asyncio(loop_scope="session")
@pytest.mark.parametrize("wire", [*ABRIDGED, "bedrock"])
async def test_the_provider_gets_what_litellm_makes_of_the_whole_history(talk, wire):
    talk.messages = long_history()
    talk.messages.insert(6, Message("user", "See this.", images=[PICTURE]))
    thinking = replace(together(sh("a"), sh("b")), text="Both.", reasoning="Hm.", signature=SIGNATURE)
    abridged = 0
    for answer in [thinking, *[sh("plain")] * 5, None, thinking, sh("last")]:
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
        abridged += list(stepwise.body) != list(whole.body)  # putting the turns back moves them to the end
    assert abridged >= 3 if wire in ABRIDGED else abridged == 0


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


class Translator:
    """Stands in for litellm: it posts the messages, after `change` has had its way with the body."""

    def __init__(self):
        self.messages = long_history()
        self.given = []
        self.received = []
        self._conversation = Conversation()
        self._client = httpx.AsyncClient(transport=httpx.MockTransport(self._receive))

    def _receive(self, request):
        assert int(request.headers["Content-Length"]) == len(request.content)
        self.received.append(len(json.loads(request.content)["messages"]))
        return httpx.Response(200)

    async def step(self, change=lambda body: None, posts=1):
        async def call(messages):
            self.given.append(len(messages))
            body = {"messages": messages}
            change(body)
            for _ in range(posts):
                await self._client.post("http://scripted.invalid", json=body)

        self.messages += turn(len(self.messages))
        self.given, self.received = [], []
        request = Request("openai/gpt-4o", self.messages, TOOLS)
        await self._conversation.prepare(request, Target.of(request))[1].ask(call)


@pytest.fixture
async def translator(monkeypatch):
    monkeypatch.setattr(httpx.AsyncClient, "send", httpx.AsyncClient.send)  # so that it is put back
    abridging.watch_requests()
    translator = Translator()
    await translator.step()
    return translator


async def test_litellm_is_given_the_same_few_messages_at_each_step(translator):
    for _ in range(3):
        await translator.step()
        assert (translator.given, translator.received) == ([10], [len(translator.messages)])


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.update(thinking=False),
        lambda body: body["messages"][0].update(content="Another opening."),
        lambda body: body["messages"][3].update(content="Another result."),
        lambda body: body["messages"][-2].update(role="unheard of"),
        lambda body: body.update(input=[]),
    ],
)
async def test_a_translation_that_comes_out_differently_is_made_again_in_full(translator, change):
    await translator.step(change)
    assert translator.given == [10, len(translator.messages)]
    assert translator.received == [len(translator.messages)]


async def test_a_reply_to_a_request_that_left_by_another_way_is_not_used(translator):
    with pytest.raises(ModelError, match="without part"):
        await translator.step(posts=0)
    for _ in range(2):
        await translator.step()
        assert translator.given == [len(translator.messages)]


async def test_a_request_that_litellm_makes_twice_is_neither_abridged_nor_reused(translator):
    await translator.step(posts=2)
    assert translator.given == [10, len(translator.messages)]
    assert set(translator.received) == {len(translator.messages)}
    await translator.step()
    assert translator.given == [len(translator.messages)]


async def test_another_release_of_litellm_is_given_everything(translator, monkeypatch):
    monkeypatch.setattr(release, "is_tested", lambda: False)
    translator = Translator()
    for _ in range(2):
        await translator.step()
        assert translator.given == [len(translator.messages)]


def test_the_size_that_bounds_a_reply_is_the_same_step_by_step():
    conversation, messages = Conversation(), [*OPENING, Message("user", "See.", images=[PICTURE])]
    for number in range(20):
        messages = [*messages, *turn(number)]
        request = Request("openai/gpt-4o", messages, TOOLS)
        history, _ = conversation.prepare(request, Target.of(request))
        assert history.input_tokens == estimate_input(request)


def test_only_new_messages_cross_and_both_ends_forget_together(monkeypatch):
    monkeypatch.setattr(frames, "MAX_CONVERSATIONS", 2)
    client, process = Increments(), Conversations()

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
    assert crossing([Message("system", "A new briefing."), *first[1:]]) == 4
    assert len(process._kept) == 2
