"""Running totals. Events come as plain JSON here, since validating each would take most of the time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")


def latency(seconds: Sequence[float]) -> Json | None:
    """Percentiles by nearest rank, so each is a time that was really measured."""
    if not seconds:
        return None
    ordered = sorted(seconds)
    shares = {"p50": 0.5, "p95": 0.95, "max": 1.0}
    return {name: round(ordered[math.ceil(share * len(ordered)) - 1], 4) for name, share in shares.items()}


def rate(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


@dataclass
class Spend:
    """Model calls."""

    calls: int = 0
    failed: int = 0
    unpriced: int = 0
    cost: float = 0.0
    estimated: bool = False
    tokens: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TOKENS, 0))
    seconds: list[float] = field(default_factory=list)  # of the calls that ran to their end

    def count(self, call: Json) -> None:
        charge = call["charge"]
        self.calls += 1
        self.unpriced += charge["cost_usd"] is None
        self.cost += charge["cost_usd"] or 0.0
        self.estimated |= charge["estimated"]
        for name in TOKENS:
            self.tokens[name] += charge["usage"][name]
        if "interrupted" in (call.get("kind"), call.get("finish")):
            return
        if call["type"] == "model_failed":
            self.failed += 1
        else:
            self.seconds.append(call["seconds"])

    @classmethod
    def of_all(cls, parts: Iterable["Spend"]) -> "Spend":
        whole = cls()
        for part in parts:
            whole.calls += part.calls
            whole.failed += part.failed
            whole.unpriced += part.unpriced
            whole.cost += part.cost
            whole.estimated |= part.estimated
            whole.seconds += part.seconds
            for name in TOKENS:
                whole.tokens[name] += part.tokens[name]
        return whole

    def as_json(self) -> Json:
        return {
            "cost_usd": None if self.unpriced else round(self.cost, 8),
            "known_cost_usd": round(self.cost, 8),
            "cost_estimated": self.estimated,
            "calls": self.calls,
            "failed_calls": self.failed,
            "unpriced_calls": self.unpriced,
            "usage": self.tokens,
            "cache_hit_rate": rate(self.tokens["cached_tokens"], self.tokens["input_tokens"]),
            "seconds": latency(self.seconds),
        }


@dataclass
class Turn:
    """Counts once, as it last ended, however often it was resumed."""

    began: float  # or was last resumed
    last_at: float
    status: str | None = None
    seconds: float = 0.0


def turns_of(events: Iterable[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for event in events:
        kind, at = event["type"], event["at"]
        is_resumed = kind == "turn_resumed"
        # A fork may begin by resuming a turn that its parent began.
        if (kind == "user_message" and not event["steering"]) or (is_resumed and not turns):
            turns.append(Turn(at, at))
        elif is_resumed:
            turns[-1] = Turn(at, at, seconds=turns[-1].seconds)
        elif kind == "turn_ended" and turns:
            turns[-1].status = event["status"]
            turns[-1].seconds += max(0.0, at - turns[-1].began)
        if turns:
            turns[-1].last_at = at
    return turns
