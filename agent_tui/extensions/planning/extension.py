"""Plans and questions that the user answers."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from agent_tui.core.extension import Extension, Parts
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_seconds
from agent_tui_sessions.events import Event, ModelResponse, Note, ToolFinished, UserMessage
from agent_tui_sessions.records import PlanStep
from agent_tui_tools.base import ToolError

from ..memory.extension import MemoryExtension
from .tools import AskUser, Interviewer, Planner, ProposePlan, UpdateApprovedPlan

PLANNING = "planning"  # the topics of our notes
REPLANNING = "replanning"
_FAILURES = ("error", "denied", "rejected")


class Planning(Extension, Planner, Interviewer):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._is_briefed = False  # for the plan that the model is making
        registry = parts.tool_env.registry
        registry.add(UpdateApprovedPlan)
        # A batch run can still answer what the interface has left open.
        left_open = {step.call.name for step in parts.journal.state.open_steps.values()}
        for tool in (AskUser, ProposePlan):
            if parts.approvals.attended or tool.tool_name in left_open:
                registry.add(tool, listed=False)

    def declared_tools(self) -> Sequence[str]:
        if not self.parts.approvals.attended:
            return ()
        return [AskUser.tool_name, *([ProposePlan.tool_name] if self.settings.mode == "plan" else [])]

    def earlier_answer(self, step: int, question: str, again: bool) -> str | None:
        if self._was_shown(step):
            return None
        self._require_person("Decide for yourself, and say what you assumed.")
        if again:
            return None
        memory = next(it for it in self.parts.extensions if isinstance(it, MemoryExtension))
        return memory.known_answer(question)

    def check_proposal(self, step: int) -> None:
        if self._was_shown(step):
            return
        self._require_person("Give the plan as your answer.")
        if self.settings.mode != "plan":
            raise ToolError("Plan mode is off, so a plan needs no approval. Use update_plan, and go ahead.")

    def leave_plan_mode(self) -> None:
        """A front end sets the mode that the user chose. Where none was chosen, it is the most careful."""
        journal = self.parts.journal
        if self.settings.mode == "plan" and journal.state.configured:
            self.settings.mode = "ask"
            journal.append(journal.state.configured.model_copy(update={"mode": "ask"}))

    def finished_steps(self) -> list[str]:
        return [step.text for step in self._plan_under_way() if step.status == "done"]

    async def on_message(self, message: UserMessage) -> None:
        self._is_briefed = False

    async def before_request(self) -> None:
        if self.settings.mode != "plan":
            self._is_briefed = False
            self._tell(REPLANNING, self._after_failure())
        elif not self._is_briefed or any(it.tool == ProposePlan.tool_name for it in self._new_results()):
            self._is_briefed = True
            self._tell(PLANNING, " ".join(filter(None, [self._progress(), self._what_is_left()])))

    def _tell(self, topic: str, text: str) -> None:
        if text:
            self.parts.inbox.notes.append(Note(topic=topic, text=self.parts.tool_env.redactor.redact(text)))

    def _was_shown(self, step: int) -> bool:
        """Such a call stands, whatever has become of the mode, the memory or the front end since."""
        return self.parts.journal.state.steps[step].request is not None

    def _require_person(self, instead: str) -> None:
        if not self.parts.approvals.attended:
            raise ToolError(f"No one is attending. {instead}")

    def _this_turn(self) -> Iterator[Event]:
        """Newest first."""
        state = self.parts.journal.state
        return takewhile(lambda event: event is not state.turn, reversed(state.events))

    def _new_results(self) -> list[ToolFinished]:
        since_reply = takewhile(lambda event: not isinstance(event, ModelResponse), self._this_turn())
        return [event for event in since_reply if isinstance(event, ToolFinished)]

    def _plan_under_way(self) -> list[PlanStep]:
        """Empty unless the user has approved a plan in this turn."""
        results = (event for event in self._this_turn() if isinstance(event, ToolFinished))
        is_approved = any(it.tool == ProposePlan.tool_name and it.outcome == "ok" for it in results)
        return self.parts.journal.state.plan if is_approved else []

    def _after_failure(self) -> str:
        if not any(result.outcome in _FAILURES for result in self._new_results()):
            return ""
        plan = self._plan_under_way()
        open_steps = [step for step in plan if step.status != "done"]
        if not open_steps:
            return ""
        step = next((step for step in open_steps if step.status == "in_progress"), open_steps[0])
        opening = f'A call failed in the plan\'s step "{one_line(step.text, 80)}".'
        if any(isinstance(it, Note) and it.text.startswith(opening) for it in self._this_turn()):
            return ""
        return (
            f"{opening} If the step cannot work as planned, plan anew only what remains, with update_plan. "
            f"Finished steps stay as they are. {self._what_is_left()}"
        ).rstrip()

    def _progress(self) -> str:
        plan = self.parts.journal.state.plan
        done = [one_line(step.text, 80) for step in plan if step.status == "done"]
        if len(done) in (0, len(plan)):
            return ""
        return f"If this goes on from the last plan, plan only what remains. Done: {'; '.join(done)}."

    def _what_is_left(self) -> str:
        settings, budgets = self.settings, self.parts.budgets
        left = []
        if (dollars := budgets.dollars_left) is not None:
            left.append(f"${dollars:.2f} (${budgets.cost:.2f} is spent)")
        counts = ((settings.max_steps, budgets.steps), (budgets.turn_ceiling, budgets.turn_steps))
        if steps := [limit - used for limit, used in counts if limit]:
            left.append(counted(max(min(steps), 0), "tool call"))
        if budgets.seconds_left is not None:
            left.append(format_seconds(max(budgets.seconds_left, 0)))
        return f"The plan has to fit what is left of this run: {', '.join(left)}." if left else ""
