"""Approval of the check on a machine without a sandbox, where it would run the agent's code unconfined."""

from agent_tui.core.extension import Parts
from agent_tui.core.halt import Halt
from agent_tui_sandboxes.needs import Need
from agent_tui_sessions.events import ApprovalRequested, Decided

_WHY = "Your check runs code that the agent may have written, and there is no sandbox."


class CheckApproval:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        # The request that an earlier process left open. A front end may answer it before the turn goes on.
        self._left_open = self._open_request()

    async def require(self, command: str) -> None:
        """Returns if the check may run. Otherwise the turn pauses, or ends as not checked."""
        parts = self._parts
        need = Need("host", command, parts.tool_env.workspace.root)
        verdict = parts.approvals.policy.judge("check", [need], parts.config.settings.mode)
        if verdict.action == "deny":
            raise Halt("check_refused", f"The check was not run. {verdict.why}")
        if verdict.action == "allow":
            return
        decision = await self._ask(parts.tool_env.redactor.redact(command), verdict.always_rules)
        if decision.allowed:
            return
        if decision.by == "user":
            raise Halt("check_refused", "The check was not run, since you rejected it.")
        raise Halt("check_refused", f"The check was not run. {_WHY} A host(...) rule can allow it.")

    async def _ask(self, command: str, always_rules: list[str]) -> Decided:
        approvals, request = self._parts.approvals, self._open_request()
        earlier, self._left_open = self._left_open, None
        if earlier and earlier.command == command and (answer := self._answer_to(earlier)):
            return answer
        if request and request.command != command:
            approvals.withdraw(request, "the check has changed")
            request = None
        new = ApprovalRequested(
            step=0,
            tool="check",
            title=command,
            why=_WHY,
            kind="check",
            command=command,
            on_host=True,
            always_rules=always_rules,
        )
        return await approvals.ask(request or new)

    def _open_request(self) -> ApprovalRequested | None:
        return next((it for it in self._parts.journal.state.approvals.values() if it.kind == "check"), None)

    def _answer_to(self, request: ApprovalRequested) -> Decided | None:
        """An answer lapses once the model has replied again, as the code may have changed."""
        later = self._parts.journal.state.log[request.seq :]
        if any(event.type == "model_response" for event in later):
            return None
        return next((it for it in later if isinstance(it, Decided) and it.request == request.seq), None)
