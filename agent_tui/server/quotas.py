"""How many runs a user may have, and how much money. A run reserves all that it may spend, until it ends."""

from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import ACTIVE
from agent_tui.util.units import counted, format_cost

from .config import Limits
from .errors import Refusal
from .schemas import Budget, Me

DAY = 86_400
SMALLEST_USD = 0.0001


def account_of(ledger: Ledger, user: str, limits: Limits) -> Me:
    # First, so that a cost which is logged meanwhile counts twice rather than not at all.
    active = ledger.list(user, ACTIVE)
    budget = None
    if limits.budget:
        unspent = ((run.spec.settings.get("max_cost") or 0) - (run.cost_usd or 0) for run in active)
        reserved = sum(max(usd, 0) for usd in unspent)
        spent = ledger.spent(user, ledger.store.now() - limits.budget.days * DAY)
        budget = Budget(
            usd=limits.budget.usd,
            days=limits.budget.days,
            spent_usd=round(spent, 8),
            reserved_usd=round(reserved, 8),
            left_usd=round(max(limits.budget.usd - spent - reserved, 0), 8),
        )
    return Me(
        user=user,
        budget=budget,
        active_runs=len(active),
        max_active_runs=limits.active_runs,
        requests_per_minute=limits.requests_per_minute,
    )


def allowance(me: Me, asked: float | None, by_default: float | None) -> float | None:
    """What one more run may spend. Add that run in the transaction in which `me` was read."""
    if me.active_runs >= me.max_active_runs:
        most = counted(me.max_active_runs, "active run")
        raise Refusal("too_many_runs", f"You may have {most}. Wait for one to end, or cancel one.")
    budget = me.budget
    if budget is None:
        return asked or by_default
    if budget.left_usd < (asked or SMALLEST_USD):
        raise Refusal("over_budget", _shortage(budget))
    return asked or min(budget.left_usd, by_default or budget.usd / me.max_active_runs)


def _shortage(budget: Budget) -> str:
    fix = "Ask for a lower `max_cost`" if budget.left_usd >= SMALLEST_USD else "Wait, or ask the operator"
    whole, left = format_cost(budget.usd), format_cost(budget.left_usd)
    spent, reserved = format_cost(budget.spent_usd), format_cost(budget.reserved_usd)
    return f"Of your {whole}, {left} is left: {spent} is spent, and active runs hold {reserved}. {fix}."
