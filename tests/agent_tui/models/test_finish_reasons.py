"""A reply counts only if the provider ended it for a reason that is known to be good."""

import gzip
from dataclasses import replace

import pytest

from agent_tui.testbed import Answer, Tokens, fail, provider_streams, say, sh
from agent_tui.testbed.provider import MODELS
from agent_tui.testbed.provider_streams import ENCODERS, chat_chunk, sse

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.fixture
def end_with(monkeypatch):
    return lambda reason: monkeypatch.setattr(provider_streams, "_finish", lambda *_: reason)


@pytest.mark.parametrize("wire", sorted(set(MODELS) - {"responses"}))
async def test_an_unknown_ending_is_a_fault_that_is_paid_for(talk, end_with, wire):
    end_with("UNHEARD_OF")
    fault = await talk.fault(wire, sh("rm -r build"))
    assert fault.kind == "generation" and "UNHEARD_OF" in str(fault) and fault.usage.output_tokens


@pytest.mark.parametrize(
    ("wire", "name", "reason", "kinds"),
    [
        ("openrouter", "openrouter/openai/gpt-4o", "error", {"server"}),
        ("deepseek", "deepseek/deepseek-v4-pro", "insufficient_system_resource", {"server"}),
        ("openai", "zai/glm-5", "network_error", {"server"}),
        ("openai", "mistral/mistral-large-latest", "error", {"server", "cut"}),
        ("openai", "hosted_vllm/any", "abort", {"generation", "cut"}),
        ("openai", "groq/any", "error", {"server", "cut"}),
        ("openai", "xai/grok-4.7", "unheard_of", {"generation"}),
        ("gemini", MODELS["gemini"][0], "MALFORMED_RESPONSE", {"generation"}),
        ("gemini", MODELS["gemini"][0], "OTHER", {"generation"}),
        ("anthropic", MODELS["anthropic"][0], "schema_enforcement_failed", {"generation"}),
    ],
)
async def test_an_ending_that_marks_an_error_is_retried(talk, end_with, wire, name, reason, kinds):
    end_with(reason)
    assert (await talk.fault(wire, say("First I will"), model=name)).kind in kinds


@pytest.mark.parametrize(
    ("reason", "finish"), [("eos", "stop"), ("model_length", "length"), ("SAFETY", "content_filter")]
)
async def test_a_good_ending_keeps_its_meaning_in_any_spelling(talk, end_with, reason, finish):
    end_with(reason)
    assert (await talk.ask("deepseek", say())).finish == finish


async def test_a_placeholder_before_the_ending_is_no_ending(talk):
    body = chat_chunk({"content": "So"}, "null") + chat_chunk({}, "stop")
    assert (await talk.ask("deepseek", Answer(body=body))).text == "So"


@pytest.mark.parametrize(
    "name",
    [
        "azure_ai/any",
        "together_ai/any",
        "fireworks_ai/any",
        "minimax/any",
        "vercel_ai_gateway/a/b",
        "cerebras/any",
        "moonshot/any",
    ],
)
async def test_an_unknown_ending_is_a_fault_at_other_providers_too(talk, end_with, name):
    end_with("unheard_of")
    assert "unheard_of" in str(await talk.fault("openai", say(), model=name))


async def test_a_routers_stop_does_not_hide_its_providers_error(talk):
    def ending(native):
        choice = {"index": 0, "delta": {}, "finish_reason": "stop", "native_finish_reason": native}
        return Answer(body=chat_chunk({"content": "So"}) + chat_chunk(choices=[choice]))

    assert (await talk.fault("openrouter", ending("MALFORMED_FUNCTION_CALL"))).kind == "generation"
    assert (await talk.ask("openrouter", ending("FINISHED"))).text == "So"


async def test_the_ending_of_a_compressed_stream_is_read(talk):
    body = gzip.compress(chat_chunk({"content": "So"}) + chat_chunk({}, "unheard_of"))
    fault = await talk.fault("deepseek", Answer(body=body, headers={"Content-Encoding": "gzip"}))
    assert "unheard_of" in str(fault)


@pytest.mark.parametrize("wire", ["openai", "gemini", "bedrock", "ollama"])
async def test_a_call_that_quotes_an_ending_has_not_ended_so(talk, wire):
    quoted = '{"error": "x", "finishReason": "x", "done_reason": "x", "stopReason": "x"}'
    assert (await talk.ask(wire, Answer(text=quoted, calls=sh(quoted).calls))).finish == "tool_calls"


async def test_a_failed_response_is_a_fault_in_the_providers_words(talk):
    content, _ = ENCODERS["responses"][1](say("First I will"), Tokens(9, 9))
    error = {"code": "server_error", "message": "The model fell over"}
    response = {"id": "r", "object": "response", "created_at": 1, "output": [], "error": error}
    failed = sse({"type": "response.failed", "response": response | {"status": "failed"}})
    fault = await talk.fault("responses", Answer(body=b"".join([*content, failed])))
    assert fault.kind in ("cut", "server") and "The model fell over" in str(fault)


@pytest.mark.parametrize("name", ["groq/any", "openrouter/a/b", "deepseek/any", "openai/any", "mistral/any"])
async def test_an_error_in_mid_stream_is_shown_in_the_providers_words(talk, name):
    error = {"message": "Too hot in here", "type": "internal", "code": "hot"}
    body = chat_chunk({"content": "So"}) + sse({"error": error})
    fault = await talk.fault("openai", Answer(body=body), model=name)
    assert (fault.kind, str(fault)) == ("cut", f"{name}: Too hot in here.")


async def test_a_router_passes_on_its_providers_words(talk):
    raw = '{"error": {"message": "The moon is full"}}'
    body = sse({"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}})
    assert "The moon is full" in str(await talk.fault("openrouter", Answer(body=body)))


async def test_a_content_filter_is_no_outage(talk):
    content, _ = ENCODERS["anthropic"][1](say("Here is the licence:"), Tokens(9, 9))
    error = {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"}
    body = b"".join([*content, sse({"type": "error", "error": error})])
    midway = await talk.fault("anthropic", Answer(body=body))
    at_once = await talk.fault("azure", fail(400, "The prompt triggered the content management policy."))
    moderated = await talk.fault("openrouter", fail(403, "It requires moderation. Your input was flagged."))
    assert {midway.kind, at_once.kind, moderated.kind} == {"filter"} and midway.usage


@pytest.mark.parametrize("wire", ["openai", "responses", "anthropic", "gemini", "bedrock"])
async def test_a_403_is_not_blamed_on_the_key(talk, wire):
    fault = await talk.fault(wire, fail(403, "Country, region, or territory not supported"))
    assert fault.kind == "request" and "territory not supported" in str(fault)
    assert "API_KEY" not in str(fault) and "login" not in str(fault)


async def test_an_error_without_json_is_still_shown(talk):
    fault = await talk.fault("anthropic", replace(fail(403, ""), body=b"Blocked by the proxy"))
    assert fault.kind == "request" and "Blocked by the proxy" in str(fault)
