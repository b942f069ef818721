"""The limits of a run: money, steps and time."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agent_tui.config.settings import Budget, Settings
from agent_tui.models.catalog import ModelInfo
from agent_tui_sandboxes.util import clock
from agent_tui_sessions.events import Event, ToolFinished, ToolStarted, UserMessage, charge_of, unwrapped
from agent_tui_sessions.journal import Journal

from .event_bus import EventBus
from .halt import Halt
from .signals import Notice

NEAR = 0.8  # the share of a limit at which the model is told to wrap up
SMALLEST_REPLY = 200  # tokens; with room for fewer, a call is not worth its input
USUAL_REPLY = 4096  # the output limit for a model whose own is unknown
DAY = 86_400


@dataclass(frozen=True)
class BudgetUse:
    """A rolling budget that has been used up."""

    period: str
    budget: Budget
    spent: float


class Budgets:
    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        bus: EventBus,
        alert: Callable[[BudgetUse], None],
        parent: "Budgets | None" = None,
    ) -> None:
        """A sub-agent's spending reaches its `parent` through the log. The parent's limits bind it too."""
        self._parent = parent
        self._root: Budgets = parent or self
        self._held: dict[asyncio.Event, float] = {}  # what calls under way may still cost
        self._promised: Counter[Budgets] = Counter()  # each sub-agent's steps that are about to start
        self._settings = settings
        self._journal = journal
        self._bus = bus
        self._alert = alert
        self._told: set[str] = set()
        self.cost = 0.0
        self.steps = 0
        self.seconds = 0.0  # spent in turns that have ended
        self.turn_steps = 0
        self.turn_ceiling: int | None = None
        self._turn_began: float | None = None
        journal.listeners.append(self._count)

    @staticmethod
    def pool_money(pool: Sequence["Budgets"]) -> None:
        """Each counts what the others spend from now on, and what their calls under way may still cost."""
        for own in pool:
            own._held = pool[0]._held
            own._journal.listeners += [other._add_cost for other in pool if other is not own]

    def count_earlier_use(self, resumed_seq: int) -> None:
        """Counts the cost of the whole log against the limits, and the steps and time after that seq."""
        log = self._journal.state.log
        self.cost = sum(map(_cost_of, log))
        self.steps = sum(map(uses_a_step, log[resumed_seq:]))
        self.seconds = sum(getattr(event, "seconds", 0) for event in log[resumed_seq:])

    def begin_turn(self, ceiling: int | None) -> None:
        self._promised.clear()
        self.turn_steps = 0
        self.turn_ceiling = ceiling
        self._turn_began = clock.now()

    def end_turn(self) -> None:
        self.seconds = self._elapsed
        self._turn_began = None

    @property
    def _elapsed(self) -> float:
        return self.seconds + (clock.now() - self._turn_began if self._turn_began else 0)

    @property
    def seconds_left(self) -> float | None:
        return None if self._settings.max_time is None else self._settings.max_time - self._elapsed

    @property
    def dollars_left(self) -> float | None:
        """Under the tightest of the cost limit and the budgets that block."""
        return min((max(left, 0) for left, _, _ in self._money_left()), default=None)

    def out_of_time(self) -> Halt:
        return Halt(
            "time_limit", f"The time limit of {self._settings.max_time:g} s was reached (--max-time)."
        )

    def check_step(self, under_way: int = 0) -> None:
        """Raises unless one more call may run."""
        self._check_own_steps(under_way)
        if self._parent:
            # Time passes between this check and the start, in which another sub-agent may ask too.
            promised = self._parent._promised
            self._parent._check_own_steps(promised.total() - promised[self] + under_way)
            promised[self] = under_way + 1

    def _check_own_steps(self, under_way: int) -> None:
        if self._settings.max_steps and self.steps + under_way >= self._settings.max_steps:
            raise Halt(
                "step_limit", f"The limit of {self._settings.max_steps} steps was reached (--max-steps)."
            )
        if self.turn_ceiling and self.turn_steps + under_way >= self.turn_ceiling:
            raise Halt(
                "step_limit", f"This kind of request is limited to {self.turn_ceiling} steps (`routes`)."
            )

    @asynccontextmanager
    async def reserve(self, info: ModelInfo, input_tokens: int) -> AsyncIterator[int | None]:
        """Gives the output limit that keeps a call within every budget, or None if any reply fits.

        Log the call's cost before the next `await`.
        """
        held = self._root._held
        worst = info.worst_cost(input_tokens, info.max_output or USUAL_REPLY) or 0
        # Where money is short, sub-agents take turns rather than each getting a sliver.
        while held and any(left - sum(held.values()) < worst for left, _, _ in self._money_left()):
            await next(iter(held)).wait()
        limit = self._output_limit(info, input_tokens)
        done = asyncio.Event()
        held[done] = worst
        try:
            yield limit
        finally:
            del held[done]
            done.set()

    def _output_limit(self, info: ModelInfo, input_tokens: int) -> int | None:
        limits = list(self._money_left())
        if not limits:
            return None
        if info.price is None:
            self._warn_once("price", f"The price of {info.name} is unknown, so budgets cannot count it.")
            return None
        left, name, overrun = min(limits, key=lambda limit: limit[0])
        most = info.max_output or USUAL_REPLY
        affordable = _most_output(info, input_tokens, left, most)
        if affordable < min(SMALLEST_REPLY, most):
            if overrun:
                self._root._alert(overrun)
            raise Halt(
                "budget" if overrun else "cost_limit",
                f"The next model call could exceed {name}; ${max(left, 0):.4f} is left.",
            )
        return None if affordable == info.max_output else affordable

    def _money_left(self) -> Iterator[tuple[float, str, BudgetUse | None]]:
        if self._parent:
            yield from self._parent._money_left()
        if self._settings.max_cost is not None:
            limit = self._settings.max_cost
            yield limit - self.cost, f"the cost limit of ${limit:g} (--max-cost)", None
        for use in self._rolling():
            if use.budget.action == "block":
                yield use.budget.usd - use.spent, f"the {use.period} budget of ${use.budget.usd:g}", use

    def _rolling(self) -> Iterator[BudgetUse]:
        budgets = (("daily", self._settings.daily_budget, 1), ("monthly", self._settings.monthly_budget, 30))
        for period, budget, days in budgets:
            if budget:
                spent = self._journal.store.spending_since(time.time() - days * DAY, self._settings.profile)
                yield BudgetUse(period, budget, spent)

    def nearing(self, next_cost: float) -> str | None:
        """What to tell the model, once for each limit that is about to be reached."""
        settings, root = self._settings, self._root
        near = {
            "steps": any(_near_in_steps(it.steps, it._settings.max_steps) for it in (self, root)),
            "steps for this request": _near_in_steps(root.turn_steps, root.turn_ceiling),
            "time": settings.max_time and root._elapsed >= settings.max_time * NEAR,
            "money": any(left < 4 * next_cost for left, _, _ in self._money_left())
            or (settings.max_cost and self.cost >= settings.max_cost * NEAR),
        }
        fresh = [name for name, is_near in near.items() if is_near and name not in self._told]
        if not fresh or not self.turn_steps:
            return None
        self._told.update(fresh)
        return (
            f"This run is close to its limit on {' and '.join(fresh)}. Wrap up: leave the files in a "
            "working state, then say what is done and what remains."
        )

    def _count(self, event: Event) -> None:
        if uses_a_step(event):
            self.steps += 1
            self.turn_steps += 1
            if self._parent:
                self._parent._promised -= Counter([self])
        elif isinstance(event, UserMessage):
            self._told.discard("steps for this request")
        elif cost := _cost_of(event):
            self.cost += cost
            self._warn_of_overruns(cost)

    def _add_cost(self, event: Event) -> None:
        self.cost += _cost_of(event)

    def _warn_of_overruns(self, just_spent: float) -> None:
        for use in self._rolling():
            if use.budget.action == "warn" and use.spent >= use.budget.usd:
                text = f"The {use.period} budget of ${use.budget.usd:g} is used up: ${use.spent:.2f} spent."
                self._warn_once(use.period, text)
                if use.spent - just_spent < use.budget.usd:
                    self._alert(use)

    def _warn_once(self, topic: str, text: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            self._bus.publish(Notice(text))


def uses_a_step(event: Event) -> bool:
    """A call counts when it starts or is refused. One that is dropped before its turn does not."""
    inner = unwrapped(event)
    if isinstance(inner, ToolFinished):
        return not inner.ran and inner.outcome != "cancelled"
    return isinstance(inner, ToolStarted)


def _cost_of(event: Event) -> float:
    charge = charge_of(event)
    return (charge.cost_usd or 0) if charge else 0


def _near_in_steps(used: int, limit: int | None) -> bool:
    return limit is not None and used >= min(limit * NEAR, limit - 1)


def _most_output(info: ModelInfo, input_tokens: int, money: float, most: int) -> int:
    """Searches rather than divides, since prices come in tiers."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        if (info.worst_cost(input_tokens, middle) or 0) <= money:
            low = middle
        else:
            high = middle - 1
    return low
