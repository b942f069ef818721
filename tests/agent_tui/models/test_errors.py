import asyncio
import socket
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from agent_tui.testbed import Answer, fail, say, sh
from agent_tui.testbed.provider import KEY, MODELS
from agent_tui.testbed.provider_streams import chat_chunk, sse

pytestmark = pytest.mark.asyncio(loop_scope="session")

ONE_OF_EACH_CLIENT = [
    "openai",
    "responses",
    "anthropic",
    "gemini",
    "azure",
    "bedrock",
    "openrouter",
    "ollama",
]


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize("broken", ["dropped", "ended"])
async def test_a_cut_stream_gives_no_call_and_an_estimate(talk, wire, broken):
    fault = await talk.fault(wire, replace(sh("rm -r build"), broken=broken))
    assert fault.kind == "cut" and "cut short" in str(fault)
    assert fault.usage.input_tokens > 0 and fault.usage.output_tokens > 0


@pytest.mark.parametrize("wire", ONE_OF_EACH_CLIENT)
async def test_a_stream_that_drops_before_its_first_event_is_a_cut_one(talk, wire):
    fault = await talk.fault(wire, say(broken="dropped", share=0))
    assert fault.kind == "cut" and "cut short" in str(fault) and fault.usage is None


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_stalled_stream_is_given_up(talk, wire):
    await talk.ask(wire)  # so that no import counts as silence
    fault = await talk.fault(wire, say(broken="stalled"), stall_seconds=0.5)
    assert fault.kind == "cut" and "stalled" in str(fault)


@pytest.mark.parametrize("wire", ["openai", "responses", "anthropic", "gemini", "bedrock"])
async def test_cancelling_closes_the_connection(talk, wire):
    asking = asyncio.create_task(talk.ask(wire, say("One two", broken="stalled")))
    while not talk.deltas and not asking.done():
        await asyncio.sleep(0.01)
    asking.cancel()
    assert await asyncio.to_thread(talk.provider.hung_up.wait, 60)
    assert (await talk.ask(wire)).text == "Finished."


async def test_a_slow_request_does_not_hold_up_another(talk):
    slow = asyncio.create_task(talk.ask("openai", say(broken="stalled")))
    await asyncio.to_thread(talk.provider.stalling.wait, 60)
    assert (await talk.ask("anthropic", say("Quick."))).text == "Quick."
    assert slow.cancel()


@pytest.mark.parametrize("wire", ["openai", "anthropic", "gemini", "ollama"])
@pytest.mark.parametrize("answer", [Answer(body=b""), say(" \n"), say("", reasoning="Only thought.")])
async def test_an_empty_reply_is_a_fault(talk, wire, answer):
    assert (await talk.fault(wire, answer)).kind == "empty"


@pytest.mark.parametrize("arguments", ['{"command": "rm -r bu', ""])
@pytest.mark.parametrize("wire", ["openai", "anthropic", "bedrock"])
async def test_a_call_cut_by_the_output_limit_is_not_completed(talk, wire, arguments):
    reply = await talk.ask(wire, Answer(calls=[("shell", arguments)], at_limit=True))
    assert reply.finish == "length" and reply.calls[0].arguments == (arguments or "{")


async def test_a_generation_that_the_provider_rejects_is_asked_for_again(talk):
    error = {"error": {"message": "The arguments do not fit", "code": "tool_use_failed", "status_code": 400}}
    midway = await talk.fault("openai", Answer(body=chat_chunk({"content": "So"}) + sse(error)))
    at_once = await talk.fault("openai", fail(400, "The arguments do not fit", "tool_use_failed"))
    candidates = [{"content": {"parts": [{"text": "So"}]}}, {"finishReason": "MALFORMED_FUNCTION_CALL"}]
    gemini = await talk.fault("gemini", Answer(body=b"".join(sse({"candidates": [it]}) for it in candidates)))
    assert {midway.kind, at_once.kind, gemini.kind} == {"generation"}


@pytest.mark.parametrize("wire", ["openai", "anthropic", "openrouter"])
async def test_an_error_in_place_of_the_first_event_is_retried(talk, wire):
    event = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded", "code": 502}}
    fault = await talk.fault(wire, Answer(body=sse(event)))
    assert fault.kind in ("server", "connection") and "Overloaded" in str(fault)


@pytest.mark.parametrize("wire", ONE_OF_EACH_CLIENT)
@pytest.mark.parametrize(("status", "kind"), [(429, "rate_limit"), (503, "server"), (529, "server")])
async def test_a_passing_fault_takes_one_request_and_keeps_its_retry_after(talk, wire, status, kind):
    fault = await talk.fault(wire, fail(status, "Not now", retry_after=7))
    assert (fault.kind, fault.retry_after, fault.usage, len(talk.provider.requests)) == (kind, 7, None, 1)


async def test_retry_after_can_be_a_date_or_milliseconds_or_nonsense(talk):
    date = await talk.fault(
        "openai", fail(429, "Wait", retry_after=formatdate(time.time() + 500, usegmt=True))
    )
    milliseconds = await talk.fault("openai", fail(429, "Wait", retry_after_ms=1500))
    nonsense = await talk.fault("openai", fail(429, "Wait", retry_after="soon"))
    assert 400 < date.retry_after <= 500
    assert (milliseconds.retry_after, nonsense.retry_after) == (1.5, None)


@pytest.mark.parametrize(
    ("wire", "status", "message"),
    [
        ("openai", 400, "This model's maximum context length is 128000 tokens."),
        ("responses", 400, "Your input exceeds the context window of this model."),
        ("openai", 400, "Input tokens exceed the configured limit of 272000 tokens."),
        ("openai", 413, "Too big"),
        ("anthropic", 400, "prompt is too long: 210000 tokens > 200000 maximum"),
        ("anthropic", 400, "input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000"),
        ("gemini", 400, "The input token count (2000000) exceeds the maximum number of tokens allowed"),
        ("bedrock", 400, "Input is too long for requested model."),
        ("openrouter", 400, "This endpoint's maximum context length is 8192 tokens."),
        (
            "openai",
            400,
            "This model's maximum prompt length is 131072 but the request contains 200000 tokens",
        ),
        ("openai", 400, "Please reduce the length of the messages or completion."),
        ("ollama", 400, "the input length exceeds the context length"),
        ("lm_studio", 400, "The number of tokens to keep from the prompt is greater than the context length"),
        ("llama_cpp", 400, "request (5000 tokens) exceeds the available context size (2048 tokens)"),
        ("llama_cpp", 500, "Context size has been exceeded."),
    ],
)
async def test_an_overflow_is_recognised_in_any_wording(talk, wire, status, message):
    assert (await talk.fault(wire, fail(status, message))).kind == "overflow"


@pytest.mark.parametrize(
    ("wire", "answer", "kind", "variable"),
    [
        ("openai", fail(401, f"Incorrect API key provided: {KEY}"), "auth", "OPENAI_API_KEY"),
        ("gemini", fail(400, "API key not valid. Please pass a valid API key."), "auth", "GEMINI_API_KEY"),
        ("bedrock", fail(403, "The security token in the request is invalid."), "auth", "AWS_BEARER_TOKEN"),
        ("openai", fail(429, "No more for you.", "insufficient_quota"), "quota", "OPENAI_API_KEY"),
        ("anthropic", fail(400, "Your credit balance is too low."), "quota", "ANTHROPIC_API_KEY"),
        ("anthropic", fail(400, "You have reached your specified API usage limits."), "quota", "ANTHROPIC"),
        (
            "gemini",
            fail(429, "Quota exceeded: RequestsPerDay. Please retry in 9s."),
            "quota",
            "GEMINI_API_KEY",
        ),
        ("deepseek", fail(402, "Insufficient Balance"), "quota", "DEEPSEEK_API_KEY"),
        ("openrouter", fail(403, "Key limit exceeded"), "quota", "OPENROUTER_API_KEY"),
    ],
)
async def test_a_bad_key_or_a_spent_quota_names_the_fix(talk, wire, answer, kind, variable):
    fault = await talk.fault(wire, answer)
    assert fault.kind == kind
    assert variable in str(fault) and f"agent-tui login {wire}" in str(fault)
    assert KEY not in str(fault) and "litellm" not in str(fault)


async def test_geminis_limit_for_the_minute_is_waited_out(talk):
    fault = await talk.fault("gemini", fail(429, "You exceeded your current quota. Please retry in 41.5s."))
    assert (fault.kind, fault.retry_after) == ("rate_limit", 41.5)


async def test_a_model_that_does_not_exist_is_final(talk):
    missing = await talk.fault("ollama", fail(404, "model 'qwen3:8b' not found"))
    nameless = await talk.fault("openai", model="qwen3", api_base=None)
    assert (missing.kind, nameless.kind) == ("request", "request")
    assert "ollama pull qwen3:8b" in str(missing) and "PROVIDER/NAME" in str(nameless)


@pytest.mark.parametrize(("wire", "server"), [("ollama", "Ollama"), ("lm_studio", "LM Studio")])
async def test_a_local_server_that_is_down_is_named(talk, wire, server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        fault = await talk.fault(wire, api_base=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert fault.kind == "connection" and f"Is {server} running" in str(fault)


async def test_an_address_that_is_no_url_is_final(talk):
    fault = await talk.fault("openai", api_base="my server/v1")
    assert fault.kind == "request" and "--api-base" in str(fault)


async def test_a_fallback_that_is_not_set_up_is_refused_before_any_request(talk):
    fault = await talk.fault("openai", model="azure/gpt-4o", api_base=None)
    assert fault.kind == "auth" and "Set AZURE_API_BASE" in str(fault)
