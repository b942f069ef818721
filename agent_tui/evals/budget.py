"""The budget of a whole evaluation. A call is made only if enough is left for its highest possible cost."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from agent_tui.core.budgets import SMALLEST_REPLY, USUAL_REPLY
from agent_tui.core.context import size
from agent_tui.models.catalog import ModelInfo
from agent_tui.models.protocol import DeltaKind, Model, ModelError, OnDelta, Reply, Request
from agent_tui.models.token_estimates import estimate_usage

from .errors import EvalError, OutOfBudget
from .run_log import RunLog


class EvalBudget:
    """What an evaluation may still spend, less what its running calls have reserved."""

    def __init__(self, run_log: RunLog) -> None:
        self._run_log = run_log
        self._held: dict[asyncio.Event, float] = {}
        self.limit = run_log.plan.budget_usd
        self.has_run_out = False

    @property
    def left(self) -> float:
        limit = float("inf") if self.limit is None else self.limit
        return limit - self._run_log.spent_usd - sum(self._held.values())

    @asynccontextmanager
    async def reserve(self, wanted: float) -> AsyncIterator[float]:
        """Reserves `wanted` dollars, or all that is left, and yields the amount.

        Waits while other reservations are in the way. Call `spend` inside the block.
        """
        while self._held and self.left < wanted:
            await next(iter(self._held)).wait()
        granted = max(0.0, min(wanted, self.left))
        released = asyncio.Event()
        self._held[released] = granted
        try:
            yield granted
        finally:
            del self._held[released]
            released.set()

    def spend(self, cost_usd: float | None) -> None:
        self._run_log.add_spending(cost_usd)

    def run_out(self) -> OutOfBudget:
        self.has_run_out = True
        return OutOfBudget("The evaluation's budget is used up.")


class MeteredModel:
    """Wraps a model, and charges its calls to the evaluation's budget."""

    def __init__(self, model: Model, budget: EvalBudget, info_of: Callable[[str], ModelInfo]) -> None:
        self._model = model
        self._budget = budget
        self._info_of = info_of
        self.cost_usd: float | None = 0.0

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        info = self._info_of(request.model)
        if self._budget.limit is None:
            return await self._paid(request, on_delta, info)
        if info.price is None:
            raise EvalError(no_price(info.name))
        # No token is shorter than a byte.
        input_tokens = size(request.messages, 1) + len(json.dumps(list(request.tools), default=dict))
        wanted = limit = request.max_output_tokens or info.max_output or USUAL_REPLY
        async with self._budget.reserve(info.worst_cost(input_tokens, limit) or 0) as granted:
            while (info.worst_cost(input_tokens, limit) or 0) > granted:
                limit = limit * 3 // 4
                if limit < SMALLEST_REPLY:
                    raise self._budget.run_out()
            capped = request if limit == info.max_output else replace(request, max_output_tokens=limit)
            reply = await self._paid(capped, on_delta, info)
        if limit < wanted and reply.finish == "length":
            raise self._budget.run_out()  # a reply that our budget cut short must not count against the model
        return reply

    async def close(self) -> None:
        """Does nothing: the model is shared, and closed by whoever opened it."""

    async def _paid(self, request: Request, on_delta: OnDelta, info: ModelInfo) -> Reply:
        streamed: list[str] = []

        def follow(kind: DeltaKind, text: str) -> None:
            streamed.append(text)
            on_delta(kind, text)

        try:
            reply = await self._model.complete(request, follow)
        except ModelError as error:
            if error.usage:
                self._pay(info.cost(error.usage))
            raise
        except asyncio.CancelledError:
            if streamed:
                self._pay(info.cost(estimate_usage(request, Reply(text="".join(streamed)))))
            raise
        self._pay(info.cost(reply.usage) if reply.cost_usd is None else reply.cost_usd)
        return reply

    def _pay(self, cost_usd: float | None) -> None:
        self._budget.spend(cost_usd)
        self.cost_usd = sum_costs(self.cost_usd, cost_usd)


def sum_costs(*costs: float | None) -> float | None:
    """The sum, or None if any cost is unknown."""
    known = [cost for cost in costs if cost is not None]
    return round(sum(known), 8) if len(known) == len(costs) else None


def no_price(model: str) -> str:
    return (
        f"--budget needs the price of {model}, which is unknown. Add it to config.toml, in USD per million "
        f'tokens: prices."{model}" = {{ input = 3.0, output = 15.0 }}'
    )
