"""What is known of a model without asking it: its context window, its abilities and its prices."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

from agent_tui_sessions.records import Usage

from . import litellm_table, providers
from .litellm_table import Row

SMALL_PARAMETERS = 10_000_000_000
# The 8 in `qwen3:8b`, but not the experts' sizes in `8x7b` or `30b-a3b`, nor `17b-128e`.
_SIZE_IN_NAME = re.compile(
    r"(?<![a-df-z\d.])(\d+(?:\.\d+)?)b(?![a-z\d]|-\d+e)|(?<![a-z\d.])(\d{3})m(?![a-z\d])"
)

MILLION = 1_000_000
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_COLUMNS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "reasoning": "output_cost_per_reasoning_token",
}
_LONG_CONTEXT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")

# Ollama's own default is too small for an agent, and a model's full window may not fit in memory.
OLLAMA_WINDOW = 32_768
ROUTE = re.compile(r"^(responses|converse|invoke)/")
_SPECIAL_PURPOSE = re.compile(
    r"\d{4}-?\d\d-?\d\d$|^ft:|audio|realtime|search|robotics|computer-use|image|tts|live|guard|decide"
)


class Price(BaseModel):
    """USD for a million tokens. Without a rate of their own, tokens cost as plain input or output."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None
    reasoning: Rate | None = None

    def cost(self, usage: Usage) -> float:
        fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        thought = min(usage.reasoning_tokens, usage.output_tokens)
        return (
            fresh * self.input
            + usage.cached_tokens * (self.input if self.cached is None else self.cached)
            + usage.cache_write_tokens * (self.cache_write or self.input)
            + (usage.output_tokens - thought) * self.output
            + thought * (self.reasoning or self.output)
        ) / MILLION

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float:
        input_rate = max(self.input, self.cached or 0, self.cache_write or 0)
        output_rate = max(self.output, self.reasoning or 0)
        return (input_tokens * input_rate + output_tokens * output_rate) / MILLION


@dataclass(frozen=True)
class TieredPrice:
    """A price that may depend on the size of the request and on the time of day."""

    base: Price
    tiers: tuple[
        tuple[int, Price], ...
    ] = ()  # by size in tokens; a larger request pays that price throughout
    off_peak: Mapping[str, Any] | None = None

    @classmethod
    def from_row(cls, row: Row) -> "TieredPrice | None":
        for change in row.get("scheduled_pricing", ()):
            if datetime.fromisoformat(change["effective_at"]) <= datetime.now(UTC):
                row = {**row, **change}
        ranges = row.get("tiered_pricing") or [{}]
        base = _rates(row) | _rates(ranges[0])
        if "input" not in base or "output" not in base:
            return None
        tiers = {int(tier["range"][0]): _rates(tier) for tier in ranges[1:]}
        for match in filter(None, map(_LONG_CONTEXT.fullmatch, row)):
            tiers[int(match[2]) * 1000] = _rates(row, match[1])
        priced = tuple((size, Price(**base | tiers[size])) for size in sorted(tiers))
        return cls(Price(**base), priced, row.get("off_peak_pricing"))

    def for_size(self, input_tokens: int) -> Price:
        return next((price for size, price in reversed(self.tiers) if input_tokens > size), self.base)

    def cost(self, usage: Usage, at: datetime) -> float:
        price = self.for_size(usage.input_tokens)
        if self.off_peak and _is_off_peak(self.off_peak, at):
            price = price.model_copy(update=_rates(self.off_peak))
        return price.cost(usage)


@dataclass(frozen=True)
class ModelInfo:
    """A model's limits, abilities and prices. An unknown model is assumed to have tools and vision."""

    name: str
    context_window: int | None = None
    max_output: int | None = None
    tariff: TieredPrice | None = None
    tools: bool = True
    vision: bool = True
    reasoning: bool = False

    @property
    def price(self) -> Price | None:
        return self.tariff.base if self.tariff else None

    def cost(self, usage: Usage, at: datetime | None = None) -> float | None:
        return self.tariff.cost(usage, at or datetime.now(UTC)) if self.tariff else None

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """The cost at peak hours, with all of the input written to the cache."""
        if self.tariff is None:
            return None
        return self.tariff.for_size(input_tokens).worst_cost(input_tokens, output_tokens)


class ServedModel(NamedTuple):
    """A model as a local server describes it."""

    model: str  # SERVER/NAME
    context_window: int | None = None
    tools: bool = True
    parameters: int | None = None

    @property
    def server(self) -> str:
        return self.model.partition("/")[0]


class Abilities(NamedTuple):
    """The traits of a model that decide how it is asked for tool calls."""

    native_calls: bool = True
    is_small: bool = False
    server: str = ""  # the kind of local server that it runs on. All of them can enforce a JSON schema


def locate(model: str) -> tuple[str, str, Row]:
    """The provider, the model's name there (aliases resolved, without a route), and its row."""
    provider, name = providers.split(model)
    return provider, *litellm_table.find(provider, ROUTE.sub("", name))


def lookup(
    model: str, price: Price | None = None, context_window: int | None = None, api_base: str | None = None
) -> ModelInfo:
    """What is known of a model. The user's price and context window override the table's."""
    provider, name, row = locate(model)
    tariff = TieredPrice.from_row(row)
    if provider in providers.LOCAL_SERVERS:
        is_free = providers.runs_locally(model, api_base)
        tariff = TieredPrice(Price(input=0, output=0)) if is_free else None
    if provider == "ollama":
        context_window = context_window or _ollama_window(row)
    if provider == "openrouter" and not row:
        # The maker's own row tells what the model can do, but not what OpenRouter charges for it.
        row = _makers_row(name)
    return _describe(model, row, TieredPrice(price) if price else tariff, context_window)


def list_models(provider_names: Iterable[str]) -> list[ModelInfo]:
    """The current general-purpose models that take tools, by provider, each one's defaults first."""
    rows = litellm_table.all_rows()
    return [info for provider in provider_names for info in _models_of(provider, rows)]


def is_current(row: Row) -> bool:
    """Whether the model is in the table, and not past its deprecation date."""
    ends = str(row.get("deprecation_date") or date.max)
    return bool(row) and ends > date.today().isoformat()


def is_small(model: str, served: ServedModel | None = None) -> bool:
    """Whether the model has under 10 billion parameters, going by its server or else its name."""
    parameters = served and served.parameters
    if not parameters and (size := _SIZE_IN_NAME.search(model.lower())):
        parameters = round(float(size[1]) * 1e9 if size[1] else int(size[2]) * 1e6)
    return bool(parameters and parameters < SMALL_PARAMETERS)


def _rates(row: Row, suffix: str = "") -> dict[str, float]:
    columns = {name: row.get(column + suffix) for name, column in _COLUMNS.items()}
    rates = {name: round(rate * MILLION, 9) for name, rate in columns.items() if rate is not None}
    if rates.get("reasoning") == rates.get("output"):
        rates.pop("reasoning", None)  # so that it follows the output rate into the higher tiers
    return rates


def _is_off_peak(terms: Mapping[str, Any], at: datetime) -> bool:
    zone = terms.get("weekday_timezone")
    weekday = at.astimezone(ZoneInfo(zone) if zone else UTC).isoweekday()
    clock = at.astimezone(UTC).strftime("%H:%M")
    for window in terms.get("windows", [terms]):
        hours = window.get("hours_utc", [])
        spans = [hours] if isinstance(hours, str) else hours
        if weekday in window.get("weekdays", [weekday]) and any(_covers(span, clock) for span in spans):
            return True
    return False


def _covers(span: str, clock: str) -> bool:
    start, end = span.split("-")
    return start <= clock < end if start < end else clock >= start or clock < end


def _models_of(provider: str, rows: dict[str, Row]) -> list[ModelInfo]:
    found = {
        f"{provider}/{key.removeprefix(f'{provider}/')}": row
        for key, row in rows.items()
        if litellm_table.provider_of(row) == provider and _suits_an_agent(key, row)
    }
    known = providers.provider_named(provider)
    defaults = [known.default_model, known.fast_model] if known else []
    names = dict.fromkeys([*defaults, *sorted(found, reverse=True)])
    return [
        _describe(name, found[name], TieredPrice.from_row(found[name])) for name in names if name in found
    ]


def _suits_an_agent(key: str, row: Row) -> bool:
    takes_tools = row.get("mode") in ("chat", "responses") and row.get("supports_function_calling")
    return bool(takes_tools) and is_current(row) and not _SPECIAL_PURPOSE.search(key)


def _describe(model: str, row: Row, tariff: TieredPrice | None, window: int | None = None) -> ModelInfo:
    return ModelInfo(
        name=model,
        context_window=window or int(row.get("max_input_tokens") or 0) or None,
        max_output=int(row.get("max_output_tokens") or 0) or None,
        tariff=tariff,
        tools=row.get("supports_function_calling") is not False,
        vision=row.get("supports_vision") is not False,
        reasoning=bool(row.get("supports_reasoning")),
    )


def _ollama_window(row: Row) -> int:
    chosen = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
    wanted = int(chosen) if chosen.isdecimal() and int(chosen) else OLLAMA_WINDOW
    return min(wanted, int(row.get("max_input_tokens") or wanted))


def _makers_row(name: str) -> Row:
    maker, _, name = name.partition(":")[0].partition("/")
    provider = {"google": "gemini", "x-ai": "xai", "mistralai": "mistral"}.get(maker, maker)
    return litellm_table.find(provider, name.replace(".", "-") if provider == "anthropic" else name)[1]
