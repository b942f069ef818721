"""What goes out and what comes back on each provider's wire."""

import base64
import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from agent_tui.models.protocol import Image, Message
from agent_tui.testbed import Answer, Tokens, fail, say, sh, together
from agent_tui.testbed.provider import KEY, MODELS
from agent_tui.testbed.provider_streams import ENCODERS, anthropic_block, chat_chunk
from agent_tui_sessions.records import ToolCall, Usage

pytestmark = pytest.mark.asyncio(loop_scope="session")

SIGNATURE = base64.b64encode(b"a signature over the reasoning").decode()
SIGNING = ["anthropic", "bedrock", "gemini", "responses", "openrouter"]
PICTURE = Image("image/png", b"\x89PNG\r\n\x1a\n" + bytes(24))


def thinking(answer):
    return replace(answer, reasoning="First the tests.", signature=SIGNATURE)


def without_cache_marks(history):
    text = json.dumps(history)
    return json.loads(re.sub(r', ("cache_control": \{.*?\}|\{"cachePoint": \{.*?\}\})', "", text))


@pytest.mark.parametrize("wire", MODELS)
async def test_text_reasoning_and_parallel_calls_are_streamed_and_answered(talk, wire):
    answer = replace(together(sh("ls"), sh("pwd")), text="Two at once.", reasoning="Look first.")
    reply = await talk.ask(wire, replace(answer, signature=SIGNATURE, tokens=Tokens(900, 40)))
    await talk.ask(wire)

    assert (reply.text, reply.reasoning, reply.finish) == ("Two at once.", "Look first.", "tool_calls")
    assert (talk.streamed("text"), talk.streamed("reasoning")) == ("Two at once.Finished.", "Look first.")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (900, 40)
    assert (reply.estimated, reply.cost_usd) == (False, None)
    assert talk.sent.calls == [("shell", {"command": "ls"}), ("shell", {"command": "pwd"})]
    assert talk.sent.results == ['ran {"command": "ls"}', 'ran {"command": "pwd"}']


@pytest.mark.parametrize("wire", MODELS)
async def test_each_request_extends_the_last(talk, wire):
    await talk.ask(wire, thinking(sh("one")))
    talk.add("Also the docs.")
    talk.add("And quickly.")
    await talk.ask(wire, say("Done."))
    talk.add("Again.")
    await talk.ask(wire, sh("two"))
    await talk.ask(wire)

    histories = [without_cache_marks(request.history) for request in talk.provider.requests]
    for before, after in pairwise(histories):
        assert json.dumps(after[: len(before)]) == json.dumps(before)
    assert "Also the docs." in talk.sent.text and "And quickly." in talk.sent.text


@pytest.mark.parametrize("wire", MODELS)
async def test_a_damaged_history_is_sent_as_a_valid_one(talk, wire):
    written = [("0", "shell", '{"command": "cut'), ("0", "no such.tool", ""), ("", "", "[1]")]
    written += [("x" * 900, "shell", '{"a": NaN}'), ("a.b:c", "shell", '{"a": "\\ud83d"}')]
    calls = [ToolCall(id=call_id, name=name, arguments=arguments) for call_id, name, arguments in written]
    for _ in range(2):
        talk.messages += [Message("assistant", " \n", model="other/model", calls=calls)]
        talk.messages += [Message("tool", text, call=calls[0]) for text in ("", "\udcff", "c", "d", "e")]
    talk.messages += [Message("assistant", ""), Message("user", " "), Message("assistant", "Half \ud83d")]

    await talk.ask(wire)

    assert talk.sent.calls[:2] == [("shell", {"invalid_json": '{"command": "cut'}), ("no_such_tool", {})]
    assert talk.sent.results == ["(no output)", "\ufffd", "c", "d", "e"] * 2
    assert talk.sent.parts[-1].kind == "user"


@pytest.mark.parametrize("wire", ["openai", "responses", "anthropic", "bedrock", "openrouter"])
async def test_cache_reads_and_writes_are_counted_within_the_input(talk, wire):
    reply = await talk.ask(wire, say(tokens=Tokens(1000, 50, cached=300, cache_write=200)))
    assert reply.usage == Usage(
        input_tokens=1000, output_tokens=50, cached_tokens=300, cache_write_tokens=200
    )


@pytest.mark.parametrize("wire", ["openai", "responses", "gemini", "deepseek"])
async def test_reasoning_is_counted_within_the_output(talk, wire):
    reply = await talk.ask(wire, say(tokens=Tokens(1000, 500, cached=300, reasoning=450)))
    assert reply.usage == Usage(input_tokens=1000, output_tokens=500, cached_tokens=300, reasoning_tokens=450)


@pytest.mark.parametrize("wire", ["openai", "responses", "gemini", "bedrock", "openrouter", "ollama"])
async def test_usage_that_the_provider_left_out_is_marked_as_estimated(talk, wire):
    reply = await talk.ask(wire, say("word " * 80, reports_usage=False))
    assert reply.estimated and reply.usage.output_tokens == 100 and reply.usage.input_tokens > 0


async def test_openrouter_states_the_cost(talk):
    assert (await talk.ask("openrouter", say(cost=0.0123))).cost_usd == 0.0123


async def test_with_the_users_own_key_the_makers_bill_is_added_to_openrouters_fee(talk):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10, "cost": 0.25, "is_byok": True}
    usage["cost_details"] = {"upstream_inference_cost": 5.0}
    body = chat_chunk({"content": "Hi"}, "stop") + chat_chunk(usage=usage)
    assert (await talk.ask("openrouter", Answer(body=body))).cost_usd == 5.25


@pytest.mark.parametrize("wire", SIGNING)
async def test_signed_reasoning_goes_back_once_and_intact(talk, wire):
    reply = await talk.ask(wire, thinking(together(sh("a"), sh("b"))), effort="high")
    await talk.ask(wire, effort="high")

    assert talk.sent.text.count(SIGNATURE) == 1
    assert wire == "gemini" or "First the tests." in talk.sent.text
    assert json.loads(json.dumps(reply.opaque)) == reply.opaque  # as the log keeps it


@pytest.mark.parametrize(("first", "second"), list(zip(SIGNING, [*SIGNING[1:], "deepseek"], strict=True)))
async def test_signed_reasoning_is_withheld_from_another_model(talk, first, second):
    await talk.ask(first, thinking(sh("a")))
    await talk.ask(second, effort="high")
    assert SIGNATURE not in talk.sent.text and len(talk.sent.results) == 1


async def test_gemini_gets_a_stand_in_signature_for_another_models_call(talk):
    await talk.ask("openai", sh("a"))
    await talk.ask("gemini")
    assert base64.b64encode(b"skip_thought_signature_validator").decode() in talk.sent.text


async def test_another_spelling_of_the_same_model_keeps_its_reasoning(talk):
    await talk.ask("anthropic", thinking(sh("a")))
    await talk.ask("anthropic", model="claude-haiku-4-5")
    assert talk.sent.said("thinking") == [SIGNATURE]


async def test_thinking_is_not_turned_on_in_the_middle_of_another_models_tool_loop(talk):
    await talk.ask("openai", sh("a"))
    await talk.ask("anthropic", effort="high")
    assert "thinking" not in talk.sent.body
    talk.add("Next.")
    await talk.ask("anthropic", effort="high")
    assert talk.sent.body["thinking"]["type"] == "enabled"


async def test_thinking_that_is_bound_to_a_changed_history_is_left_out(talk):
    bound = {"model": "anthropic/claude-sonnet-5-5"}
    await talk.ask("anthropic", Answer(calls=sh("a").calls, signature="b25l"), **bound)
    await talk.ask("anthropic", Answer(calls=sh("b").calls, signature="dHdv"), **bound)
    talk.messages[3] = replace(talk.messages[3], text="[masked]")
    await talk.ask("anthropic", Answer(calls=sh("c").calls, signature="bmV3"), **bound)
    assert talk.sent.said("thinking") == ["b25l"]
    await talk.ask("anthropic", **bound)
    assert talk.sent.said("thinking") == ["b25l", "bmV3"]


async def test_thinking_blocks_keep_their_place_among_the_text(talk):
    content, ending = ENCODERS["anthropic"][1](thinking(say("Before.")), Tokens(9, 9))
    hidden = anthropic_block(2, {"type": "redacted_thinking", "data": "c2VhbGVk"}, [])
    after = anthropic_block(3, {"type": "text", "text": ""}, [{"type": "text_delta", "text": " After."}])
    await talk.ask("anthropic", Answer(body=b"".join([*content, *hidden, *after, *ending])))
    await talk.ask("anthropic")
    assert [part.value for part in talk.sent.parts[1:5]] == [SIGNATURE, "Before.", "c2VhbGVk", " After."]


@pytest.mark.parametrize(("wire", "returned"), [("deepseek", True), ("llama_cpp", True), ("openai", False)])
async def test_plain_reasoning_goes_back_only_where_it_is_read(talk, wire, returned):
    await talk.ask(wire, replace(sh("a"), reasoning="Hmm, so."))
    await talk.ask(wire)
    assert (talk.sent.history[2].get("reasoning_content") == "Hmm, so.") is returned


@pytest.mark.parametrize("wire", ["anthropic", "bedrock", "openrouter"])
async def test_claude_gets_breakpoints_at_the_start_the_last_requests_end_and_the_end(talk, wire):
    for _ in range(6):
        await talk.ask(wire, sh("a"))
    marked = [bool(re.search("cache_control|cachePoint", json.dumps(it))) for it in talk.sent.history]
    assert len(re.findall("cache_control|cachePoint", talk.sent.text)) == 3
    assert marked[-4:] == [False, True, False, True]


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize("limit", [300, 3000])
async def test_the_output_limit_holds_at_any_effort(talk, wire, limit):
    reply = await talk.ask(wire, say("Cut sh", at_limit=True), effort="max", max_output_tokens=limit)
    assert (talk.sent.output_limit, reply.finish) == (limit, "length")


async def test_a_limit_that_the_responses_api_cannot_keep_is_refused(talk):
    assert (await talk.fault("responses", max_output_tokens=5)).kind == "request"
    assert not talk.provider.requests


@pytest.mark.parametrize(
    ("wire", "fields", "limit"),
    [
        ("anthropic", {}, 64_000),
        ("anthropic", {"model": "anthropic/unreleased"}, 32_000),
        ("openai", {}, None),
        ("openai", {"max_output_tokens": 10**6}, 16_384),
    ],
)
async def test_the_output_limit_suits_the_model(talk, wire, fields, limit):
    await talk.ask(wire, **fields)
    assert talk.sent.output_limit == limit


async def test_the_output_limit_leaves_the_input_its_share_of_the_window(talk):
    talk.add("x" * 40_000)
    await talk.ask("openai", max_output_tokens=16_000, context_window=20_000)
    assert 4000 < talk.sent.output_limit <= 10_000


@pytest.mark.parametrize(
    ("wire", "name", "effort", "sent"),
    [
        ("anthropic", "anthropic/claude-haiku-4-5", "medium", '"budget_tokens": 8192'),
        ("anthropic", "anthropic/claude-sonnet-5-5", "max", '"output_config": {"effort": "max"}'),
        ("anthropic", "anthropic/claude-sonnet-5-5", "none", '"thinking": {"type": "between_tools"}'),
        ("anthropic", "anthropic/claude-opus-5-5", "none", '"output_config": {"effort": "low"}'),
        ("anthropic", "anthropic/claude-haiku-5-5", "none", '"thinking": {"type": "disabled"}'),
        ("gemini", "gemini/gemini-2.5-flash", "none", '"thinkingBudget": 0'),
        (
            "responses",
            "openai/responses/gpt-6.2-sol",
            "high",
            '"reasoning": {"effort": "high", "summary": "auto"}',
        ),
        ("gemini", "gemini/gemini-3.1-pro-preview", "xhigh", '"thinkingLevel": "high"'),
        ("deepseek", "deepseek/deepseek-v4-pro", "none", '"thinking": {"type": "disabled"}'),
        ("ollama", "ollama/qwen3:8b", "low", '"think": true'),
        ("openai", "openai/home-made", "low", '"reasoning_effort": "low"'),
    ],
)
async def test_effort_becomes_the_nearest_that_the_model_has(talk, wire, name, effort, sent):
    await talk.ask(wire, model=name, effort=effort)
    assert sent in talk.sent.text


async def test_a_model_that_does_not_reason_is_sent_no_effort(talk):
    await talk.ask("openai", effort="high")
    assert "effort" not in talk.sent.text


async def test_the_responses_api_stores_nothing_and_keeps_optional_arguments_optional(talk):
    await talk.ask("azure", model="azure/gpt-6.2-sol")
    body = talk.sent.body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["tools"][0]["strict"] is False


@pytest.mark.parametrize("wire", sorted(set(MODELS) - {"deepseek"}))
async def test_an_image_is_sent(talk, wire):
    talk.add("", images=[PICTURE])
    await talk.ask(wire)
    assert len(talk.sent.said("image")) == 1 and base64.b64encode(PICTURE.data).decode() in talk.sent.text


async def test_a_model_without_vision_is_told_of_the_image(talk):
    talk.add("See this.", images=[PICTURE])
    await talk.ask("deepseek")
    assert not talk.sent.said("image") and "cannot see it" in talk.sent.text


@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
async def test_a_history_with_calls_can_be_sent_without_tools(talk, wire):
    await talk.ask(wire, thinking(sh("ls")))
    talk.add("Summarise.")
    await talk.ask(wire, tools=[])
    assert not talk.sent.tools and "ran {" in talk.sent.said("user")[-1]


async def test_a_refusal_of_tools_is_a_fault_of_its_own(talk):
    assert (await talk.fault("ollama", fail(400, "library/gemma3 does not support tools"))).kind == "no_tools"


async def test_a_model_known_to_have_no_tools_is_not_sent_any(talk):
    assert (await talk.fault("deepseek", model="deepseek/deepseek-reasoner")).kind == "no_tools"
    assert not talk.provider.requests


@pytest.mark.parametrize("wire", ["openai", "llama_cpp", "lm_studio"])
async def test_a_reply_schema_and_template_options_reach_the_server(talk, wire):
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
    await talk.ask(wire, tools=[], reply_schema=schema, template_options={"enable_thinking": False})
    assert talk.sent.body["response_format"]["json_schema"]["schema"] == schema
    assert talk.sent.body["chat_template_kwargs"] == {"enable_thinking": False}


async def test_ollama_takes_a_reply_schema_as_its_format(talk):
    await talk.ask("ollama", tools=[], reply_schema={"type": "object"}, temperature=0.2)
    assert (talk.sent.body["format"], talk.sent.body["options"]["temperature"]) == ({"type": "object"}, 0.2)


async def test_mistral_gets_its_own_form_of_id_and_no_user_message_after_a_result(talk):
    await talk.ask("openai", sh("a"))
    talk.add("Stop.")
    await talk.ask("openai", model="mistral/mistral-large-latest")
    assert re.fullmatch("[a-zA-Z0-9]{9}", talk.sent.history[3]["tool_call_id"])
    assert [message["role"] for message in talk.sent.history[3:]] == ["tool", "assistant", "user"]


@pytest.mark.parametrize(("window", "sent"), [(None, 32_768), (9000, 9000)])
async def test_ollama_is_told_its_context_size_and_not_to_truncate(talk, window, sent):
    await talk.ask("ollama", context_window=window)
    assert (talk.sent.path, talk.sent.body["options"]["num_ctx"]) == ("/api/chat", sent)
    assert talk.sent.body["truncate"] is False


async def test_a_request_too_large_for_ollama_is_not_sent(talk):
    talk.add("x" * 50_000)
    assert (await talk.fault("ollama", context_window=9000)).kind == "overflow"
    assert not talk.provider.requests


@pytest.mark.parametrize("wire", ["ollama", "lm_studio", "llama_cpp"])
async def test_a_local_server_is_never_sent_a_hosted_providers_key(talk, wire):
    await talk.ask(wire)
    assert KEY not in str(talk.sent.headers)


async def test_an_endpoint_of_the_users_own_needs_no_key(talk):
    assert (await talk.ask("openai", model="groq/anything")).text == "Finished."


async def test_hundreds_of_equal_chunks_are_no_fault(talk):
    assert (await talk.ask("openai", say("row " * 300))).text == "row " * 300


@pytest.mark.parametrize(
    ("wire", "refusal", "gone"),
    [
        ("ollama", '"qwen3:8b" does not support thinking', '"think"'),
        ("openrouter", "No endpoints found that support image input", "image_url"),
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block", '"signature"'),
    ],
)
async def test_what_a_provider_refuses_is_left_out_of_the_next_attempt(talk, wire, refusal, gone):
    talk.add("See this.", images=[Image("image/png", PICTURE.data + refusal.encode())])
    await talk.ask(wire, replace(thinking(sh("a")), signature="cmVmdXNlZA=="), effort="low")
    # litellm itself may try once more without the thinking.
    talk.provider.script = [fail(400, refusal)] * 3
    fault = await talk.fault(wire, effort="low")
    talk.provider.script.clear()
    await talk.ask(wire, effort="low")

    assert fault.kind == "adjusted"
    assert gone in talk.provider.requests[1].text and gone not in talk.sent.text
