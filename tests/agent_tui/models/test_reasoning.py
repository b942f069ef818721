"""Reasoning is on and visible unless it is turned off, and OpenAI is told which requests belong together."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="session")

ADAPTIVE = '"thinking": {"type": "adaptive", "display": "summarized"}'
DEFAULTS = [
    ("anthropic", "anthropic/claude-sonnet-5-5", ADAPTIVE),
    ("anthropic", "anthropic/claude-opus-4-8", ADAPTIVE),
    ("bedrock", "bedrock/global.anthropic.claude-sonnet-5-5", ADAPTIVE),
    ("anthropic", "anthropic/claude-haiku-4-5", '"budget_tokens": 8192'),
    ("responses", "openai/responses/gpt-6.2-sol", '"reasoning": {"summary": "auto"}'),
    ("responses", "openai/responses/gpt-5.4", '"reasoning": {"effort": "medium", "summary": "auto"}'),
    ("azure", "azure/gpt-6.2-sol", '"reasoning": {"summary": "auto"}'),
    ("openai", "openai/gpt-5.1", '"reasoning_effort": "medium"'),
    ("gemini", "gemini/gemini-3.1-pro-preview", '"thinkingConfig": {"includeThoughts": true}'),
    ("gemini", "gemini/gemini-2.5-flash", '"thinkingConfig": {"includeThoughts": true}'),
    ("openrouter", "openrouter/anthropic/claude-haiku-4.5", '"reasoning": {"enabled": true}'),
]


@pytest.mark.parametrize(("wire", "name", "asked"), DEFAULTS)
async def test_reasoning_is_asked_for_by_default_but_not_with_none_or_for_a_summary(talk, wire, name, asked):
    await talk.ask(wire, model=name)
    await talk.ask(wire, model=name, effort="none")
    await talk.ask(wire, model=name, tools=[])
    assert [asked in request.text for request in talk.provider.requests] == [True, False, False]


async def test_a_conversation_with_tools_in_text_reasons_too(talk):
    await talk.ask("anthropic", tools=[], session="s1", temperature=0.2)
    assert "thinking" in talk.sent.body and "temperature" not in talk.sent.body


@pytest.mark.parametrize(("limit", "budget"), [(300, None), (2000, None), (6000, 3000)])
async def test_default_thinking_takes_at_most_half_of_what_a_budget_allows(talk, limit, budget):
    await talk.ask("anthropic", max_output_tokens=limit)
    assert (talk.sent.output_limit, talk.sent.body.get("thinking", {}).get("budget_tokens")) == (
        limit,
        budget,
    )


@pytest.mark.parametrize(("wire", "name", "_"), DEFAULTS)
async def test_default_reasoning_never_raises_the_output_limit(talk, wire, name, _):
    await talk.ask(wire, model=name, max_output_tokens=2500)
    assert talk.sent.output_limit == 2500


@pytest.mark.parametrize(
    ("wire", "fields", "key"),
    [
        ("openai", {}, "s1"),
        ("responses", {}, "s1"),
        ("azure", {}, "s1"),
        ("openai", {"session": ""}, None),
        ("openai", {"model": "openai/home-made"}, None),
        ("deepseek", {}, None),
    ],
)
async def test_only_openais_models_get_the_session_as_their_cache_key(talk, wire, fields, key):
    await talk.ask(wire, **{"session": "s1"} | fields)
    assert talk.sent.body.get("prompt_cache_key") == key
