import random
from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from agent_tui.models import catalog, litellm_table
from agent_tui.models.catalog import Price, TieredPrice, is_current, list_models, locate, lookup
from agent_tui.models.providers import PROVIDERS
from agent_tui_sessions.records import Usage

RATES = {
    "input_cost_per_token": 2e-6,
    "output_cost_per_token": 10e-6,
    "cache_read_input_token_cost": 0.2e-6,
    "cache_creation_input_token_cost": 2.5e-6,
}
MONDAY_NOON = datetime(2030, 1, 7, 12, tzinfo=UTC)


def cost(row, at=MONDAY_NOON, **tokens):
    return TieredPrice.from_row(row).cost(Usage(**tokens), at)


def test_cache_reads_writes_and_reasoning_have_their_own_rates():
    row = RATES | {"output_cost_per_reasoning_token": 30e-6}
    tokens = {"input_tokens": 1000, "cached_tokens": 600, "cache_write_tokens": 300}
    expected = (100 * 2 + 600 * 0.2 + 300 * 2.5 + 60 * 10 + 40 * 30) / 1e6
    assert cost(row, **tokens, output_tokens=100, reasoning_tokens=40) == pytest.approx(expected)


def test_a_long_request_is_priced_whole_at_the_higher_tier():
    row = RATES | {
        "input_cost_per_token_above_200k_tokens": 4e-6,
        "output_cost_per_token_above_200k_tokens": 15e-6,
    }
    row["output_cost_per_reasoning_token"] = row["output_cost_per_token"]
    output = {"output_tokens": 1000, "reasoning_tokens": 500}
    assert cost(row, input_tokens=200_000, **output) == pytest.approx(0.41)
    assert cost(row, input_tokens=200_001, **output) == pytest.approx(0.815004)


def test_tiers_can_be_given_as_ranges():
    tiers = [RATES | {"range": [0, 1000]}, RATES | {"range": [1000, 9000], "input_cost_per_token": 5e-6}]
    assert cost({"tiered_pricing": tiers}, input_tokens=1000) == pytest.approx(0.002)
    assert cost({"tiered_pricing": tiers}, input_tokens=2000) == pytest.approx(0.01)


@pytest.mark.parametrize(("day", "hour", "rate"), [(7, 12, 2), (7, 23, 1), (7, 1, 1), (7, 2, 2), (12, 12, 1)])
def test_off_peak_hours_are_cheaper(day, hour, rate):
    windows = [
        {"hours_utc": ["22:00-02:00"], "weekdays": [1, 2, 3, 4, 5]},
        {"hours_utc": "00:00-00:00", "weekdays": [6, 7]},
    ]
    row = RATES | {"off_peak_pricing": {"input_cost_per_token": 1e-6, "windows": windows}}
    assert cost(row, datetime(2030, 1, day, hour, tzinfo=UTC), input_tokens=10**6) == rate


def test_a_scheduled_price_applies_from_its_date():
    changes = [
        {"effective_at": f"{year}-01-01T00:00:00Z", "input_cost_per_token": year} for year in (2001, 2999)
    ]
    assert cost(RATES | {"scheduled_pricing": changes}, input_tokens=1) == 2001


def test_no_call_costs_more_than_the_worst_case():
    chance = random.Random(0)
    for info in list_models(provider.name for provider in PROVIDERS):
        size = chance.choice([1000, 150_000, 300_000])
        cached = chance.choice([0, size // 2])
        usage = Usage(
            input_tokens=size, cached_tokens=cached, cache_write_tokens=size - cached, output_tokens=900
        )
        assert info.price is None or info.cost(usage) <= info.worst_cost(size, 900) * (1 + 1e-9), info.name


def test_the_quick_reading_of_a_row_agrees_with_the_whole_table():
    rows = litellm_table.all_rows()
    models = sorted(key for key, row in rows.items() if "litellm_provider" in row or "alias_of" in row)
    for key in random.Random(0).sample(models, 40):
        assert litellm_table.row(key) == rows[key]
    assert litellm_table.row("search_context_cost_per_query") == {}  # a field within rows


def test_every_price_in_the_table_can_be_read():
    tariffs = [
        TieredPrice.from_row(row) for row in litellm_table.all_rows().values() if row.get("mode") == "chat"
    ]
    costs = [tariff.cost(Usage(input_tokens=10), MONDAY_NOON) for tariff in tariffs if tariff]
    assert len(costs) > 1000 and min(costs) >= 0


@pytest.mark.parametrize(
    ("name", "same"),
    [
        ("gpt-4o", "openai/gpt-4o"),
        ("openai/responses/gpt-5.4", "openai/gpt-5.4"),
        ("claude-haiku-latest", "anthropic/" + litellm_table.row("claude-haiku-latest")["alias_of"]),
        ("bedrock/converse/global.anthropic.claude-sonnet-5", "global.anthropic.claude-sonnet-5"),
    ],
)
def test_spellings_and_aliases_lead_to_one_price(name, same):
    assert lookup(name).price == lookup(same).price is not None


@pytest.mark.parametrize("name", ["openai/home-made", "groq/gpt-4o", "nonsense", ""])
def test_an_unknown_model_has_no_price_and_is_taken_to_have_tools(name):
    info = lookup(name)
    assert (info.cost(Usage(input_tokens=5)), info.worst_cost(5, 5), info.context_window) == (None,) * 3
    assert info.tools


def test_openrouter_borrows_the_makers_window_but_not_its_price():
    info = lookup("openrouter/anthropic/claude-haiku-4.5")
    assert (info.context_window, info.price) == (200_000, None)


def test_the_users_price_and_window_come_first():
    info = lookup("openai/gpt-4o", Price(input=1, output=3), 5000)
    assert info.cost(Usage(input_tokens=10**6, cached_tokens=10, output_tokens=10**6)) == 4
    assert info.context_window == 5000


@pytest.mark.parametrize("fields", [{"input": -1}, {"input": float("nan")}, {"cache": 1}])
def test_a_price_that_makes_no_sense_is_refused(fields):
    with pytest.raises(ValidationError):
        Price(**{"input": 1, "output": 1} | fields)


@pytest.mark.parametrize(
    ("name", "api_base", "expected"),
    [
        ("ollama/qwen3", None, 0),
        ("lm_studio/any", "http://192.168.1.20:1234/v1", 0),
        ("ollama/gpt-oss:120b-cloud", None, None),
        ("ollama/qwen3", "https://models.example.org", None),
        ("openai/any", "http://127.0.0.1:4000", None),
    ],
)
def test_only_what_is_known_to_be_local_is_free(name, api_base, expected):
    assert lookup(name, api_base=api_base).cost(Usage(input_tokens=1000)) == expected


def test_ollamas_window_follows_its_own_setting(monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "65536")
    assert (lookup("ollama/new").context_window, lookup("ollama/llama3").context_window) == (65_536, 8192)


@pytest.fixture
def on_the_day_of_the_table(monkeypatch):
    """Models retire by the calendar. Move this day on when litellm is upgraded."""

    class Day(date):
        @classmethod
        def today(cls):
            return date(2026, 12, 25)

    monkeypatch.setattr(catalog, "date", Day)


@pytest.mark.usefixtures("on_the_day_of_the_table")
@pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: provider.name)
def test_the_default_models_are_current_priced_and_take_tools(provider):
    for name in (provider.default_model, provider.fast_model):
        row = locate(name)[2]
        assert is_current(row) and row["supports_function_calling"] and lookup(name).price, name


@pytest.mark.usefixtures("on_the_day_of_the_table")
def test_the_picker_lists_defaults_first_and_nothing_retired():
    names = [info.name for info in list_models(["openai"])]
    assert names[:2] == [PROVIDERS[1].default_model, PROVIDERS[1].fast_model]
    assert "openai/gpt-3.5-turbo" not in names and not any("audio" in name for name in names)
