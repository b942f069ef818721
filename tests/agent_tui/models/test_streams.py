import pytest

from agent_tui.testbed import Answer
from agent_tui.testbed.provider_streams import chat_chunk

pytestmark = pytest.mark.asyncio(loop_scope="session")

BOTH = [("one", '{"a": 1}'), ("two", '{"b": 2}')]


def piece(index, call_id, name, arguments):
    fields = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return {key: value for key, value in fields.items() if value is not None}


STREAMS = {
    "every call at index 0": ([(0, "x", "one", '{"a": 1}'), (0, "y", "two", '{"b": 2}')], BOTH),
    "no indexes or ids": (
        [(None, None, "one", '{"a"'), (None, None, None, ": 1}"), (None, None, *BOTH[1])],
        BOTH,
    ),
    "the same id twice": ([(0, "0", *BOTH[0]), (1, "0", *BOTH[1])], BOTH),
    "interleaved, with gaps": (
        [(1, "x", "one", ""), (5, "y", "two", '{"b"'), (1, None, None, '{"a": 1}'), (5, None, None, ": 2}")],
        BOTH,
    ),
    "a new id on each piece": ([(-1, "x", "one", '{"a"'), (-1, "y", None, ": 1}")], BOTH[:1]),
    "a new index on each piece": ([(0, "x", "one", '{"a"'), (1, None, None, ": 1}")], BOTH[:1]),
    "the name on each piece": ([(0, "x", "one", '{"a"'), (0, "x", "one", ": 1}")], BOTH[:1]),
    "the name again at the end": ([(0, "x", *BOTH[0]), (0, "x", "one", "")], BOTH[:1]),
    "the name after the arguments": ([(0, "x", None, '{"a": 1}'), (0, None, "one", None)], BOTH[:1]),
    "an empty object first": ([(0, "x", "one", "{}"), (0, None, None, '{"a": 1}')], BOTH[:1]),
    "everything again at the end": ([(0, "x", *BOTH[0]), (0, "x", *BOTH[0])], BOTH[:1]),
    "an object for arguments": ([(0, "x", "one", {"a": 1})], BOTH[:1]),
    "null arguments": ([(0, "x", "one", None), (0, "y", "two", "null")], [("one", "{}"), ("two", "{}")]),
    "two equal calls without arguments": ([(0, "x", "one", ""), (0, "y", "one", "")], [("one", "{}")] * 2),
    "an empty piece at the end": ([(0, "x", *BOTH[0]), (1, "", "", "")], BOTH[:1]),
    "broken arguments": ([(0, "x", "one", '{"a": '), (1, "y", *BOTH[1])], [("one", '{"a": '), BOTH[1]]),
}


@pytest.mark.parametrize("name", STREAMS)
async def test_oddly_streamed_calls_are_read(talk, name):
    pieces, expected = STREAMS[name]
    chunks = [chat_chunk({"tool_calls": [piece(*fields)]}) for fields in pieces]
    reply = await talk.ask("openai", Answer(body=b"".join([*chunks, chat_chunk({}, "stop")])))

    assert [(call.name, call.arguments) for call in reply.calls] == expected
    assert len({call.id for call in reply.calls} - {""}) == len(expected)
    assert reply.finish == "tool_calls"


async def test_a_character_split_between_chunks_is_joined(talk):
    body = chat_chunk({"content": "\ud83d"}) + chat_chunk({"content": "\ude00"}, "stop")
    assert (await talk.ask("openai", Answer(body=body))).text == "😀"


async def test_a_filtered_reply_is_not_taken_for_an_empty_one(talk):
    reply = await talk.ask(
        "openai", Answer(body=chat_chunk({"content": ""}) + chat_chunk({}, "content_filter"))
    )
    assert reply.finish == "content_filter"
