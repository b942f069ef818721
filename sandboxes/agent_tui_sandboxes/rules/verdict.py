"""A decision, with the rule or mode that made it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

Action = Literal["allow", "ask", "deny"]
_MAX_NAMED = 4


@dataclass(frozen=True)
class Verdict:
    action: Action
    rule: str  # such as `shell(rm *)` or `mode:auto`
    why: str
    # Allow rules that would stop this question from coming again. Empty where there are none to offer.
    always_rules: list[str] = field(default_factory=list)
    written: str = ""  # the file, if this is about a write


def by_mode(action: Action, mode: str, why: str, always: str | None = None) -> Verdict:
    return Verdict(action, f"mode:{mode}", why, [always] if always else [])


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    """One verdict for a whole call, from at least one for its pieces."""
    given = list(verdicts)
    for verdict in given:
        if verdict.action == "deny":
            return verdict
    if asks := [verdict for verdict in given if verdict.action == "ask"]:
        complete = all(verdict.always_rules for verdict in asks)
        rules = dict.fromkeys(rule for verdict in asks for rule in verdict.always_rules)
        why = asks[0].why + _other_writes(asks[0], given)
        return replace(asks[0], why=why, always_rules=list(rules) if complete else [])
    by_rule = {verdict.rule: verdict.why for verdict in given if not verdict.rule.startswith("mode:")}
    return Verdict("allow", ", ".join(by_rule), " ".join(by_rule.values())) if by_rule else given[0]


def _other_writes(first: Verdict, verdicts: list[Verdict]) -> str:
    """A question about one file must not pass for the whole call."""
    names = list(dict.fromkeys(it.written for it in verdicts if it.written not in ("", first.written)))
    if not (first.written and names):
        return ""
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return f" It also writes {', '.join(names[:_MAX_NAMED])}{more}."
