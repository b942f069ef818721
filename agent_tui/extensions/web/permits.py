"""Which hosts a web tool's call may reach."""

from collections.abc import Sequence

from agent_tui.core.egress import decide_target
from agent_tui.core.extension import Parts
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.dialer import Dialer
from agent_tui_sandboxes.rules.hosts import join_port


class Permit:
    """The hosts that the call was admitted with, and any other that the rules or a person allow."""

    def __init__(
        self, parts: Parts, tool: str, step: int = 0, needs: Sequence[Need] = (), may_ask: bool = True
    ) -> None:
        self._parts = parts
        self._tool = tool
        self._may_ask = may_ask
        self._admitted: set[str] = set()
        self.dialer = Dialer(parts.approvals.policy, self.allows)
        self.renew(step, needs)

    def renew(self, step: int, needs: Sequence[Need], keep: bool = False) -> None:
        """For the next call. With `keep`, the hosts of earlier calls stay open."""
        self._step = step
        self._admitted = {need.target for need in needs} | (self._admitted if keep else set())
        self._answers = dict.fromkeys(self._admitted, True)

    @property
    def refused(self) -> list[str]:
        return [target for target, allowed in self._answers.items() if not allowed]

    async def allows(self, host: str, port: int) -> bool:
        parts, target = self._parts, join_port(host, port)
        if target not in self._answers:
            mode = (parts.parent or parts).config.settings.mode
            verdict = parts.approvals.policy.judge(self._tool, [Need("net", target)], mode)
            decision = await decide_target(
                parts.journal, parts.approvals, self._step, target, verdict, self._may_ask
            )
            self._answers[target] = decision.allowed
        return self._answers[target] and parts.bench.capabilities.reaches(host)
