"""The rules in force, ready for matching."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ..workspace import Workspace
from .command_patterns import CommandPattern
from .hosts import HostPattern
from .path_patterns import PathPattern
from .rule import Action, Rule, Verdict

_VERBS = {"allow": "allows", "ask": "asks about", "deny": "denies"}


class RuleList:
    """The rules of one action. Each look-up gives the first that matches."""

    def __init__(self, action: Action, rules: Iterable[Rule], workspace: Workspace) -> None:
        self.action: Action = action
        # Reading is allowed anyway, and whoever writes a bare `read` does not mean to open secret files.
        self.rules = [rule for rule in rules if (action, rule.text) != ("allow", "read")]
        self.hosts = {rule: HostPattern.parse(rule.pattern) for rule in self._of("net")}
        self._commands = {rule: CommandPattern(rule.pattern) for rule in self._of("shell", "host")}
        paths = self._of("read", "write", "discard")
        self._paths = {rule: PathPattern(rule.pattern, workspace) for rule in paths}

    def _of(self, *kinds: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.kind in kinds]

    def for_tool(self, tool: str) -> Rule | None:
        return next((rule for rule in self._of("tool") if fnmatchcase(tool, rule.pattern)), None)

    def for_path(self, kind: str, path: Path | None) -> Rule | None:
        """A path of None is one that could be any."""
        # A file system may ignore case, so a restriction does too.
        any_case = self.action != "allow"
        found = (
            rule for rule in self._of(kind) if not path or self._paths[rule].matches(path, any_case=any_case)
        )
        return next(found, None)

    def for_command(self, kinds: Iterable[str], test: Callable[[CommandPattern], bool]) -> Rule | None:
        return next((rule for rule in self._of(*kinds) if test(self._commands[rule])), None)

    def for_host(self, test: Callable[[HostPattern], bool]) -> Rule | None:
        return next((rule for rule, pattern in self.hosts.items() if test(pattern)), None)

    def verdict(self, rule: Rule, subject: str) -> Verdict:
        return Verdict(self.action, rule.text, f"The rule {rule} {_VERBS[self.action]} {subject}.")


@dataclass(frozen=True)
class RuleSet:
    workspace: Workspace
    isolated: bool
    allow: RuleList
    ask: RuleList
    deny: RuleList

    def restriction(self, find: Callable[[RuleList], Rule | None], subject: str) -> Verdict | None:
        """The verdict of a deny rule that matches, or else of an ask rule."""
        for rules in (self.deny, self.ask):
            if rule := find(rules):
                return rules.verdict(rule, subject)
        return None

    def suspicion(self, find: Callable[[RuleList], Rule | None], doubt: str) -> Verdict | None:
        """A question, if a deny or an ask rule might match what cannot be known beforehand."""
        rule = find(self.deny) or find(self.ask)
        return Verdict("ask", rule.text, f"{doubt}, so the rule {rule} might apply.") if rule else None
