"""What tokens cost."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

from agent_tui_sessions.records import Usage

from .table import Row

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
class Tariff:
    """A price that may depend on the size of the request and on the time of day."""

    base: Price
    tiers: tuple[tuple[int, Price], ...] = ()  # rising; each prices the whole of a request larger than that
    off_peak: Mapping[str, Any] | None = None

    @classmethod
    def from_row(cls, row: Row) -> "Tariff | None":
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
