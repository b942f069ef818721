"""The tools `propose_plan` and `ask_user`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from agent_tui_tools.base import Context, Display, Prepared, Result, ShortSchema, Tool, Traits
from agent_tui_tools.builtin.update_plan import PlanStep, UpdatePlan

Choice = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]


def as_line(item: object) -> object:
    """Models also send the objects that `update_plan` takes."""
    text = item.get("text", item) if isinstance(item, dict) else item
    return " ".join(text.split()) if isinstance(text, str) else text


Line = Annotated[str, StringConstraints(min_length=1, max_length=500), BeforeValidator(as_line)]


class Planner(ABC):
    @abstractmethod
    def check_proposal(self, step: int) -> None:
        """Raises ToolError unless a plan can be put to the user now."""

    @abstractmethod
    def leave_plan_mode(self) -> None: ...

    @abstractmethod
    def finished_steps(self) -> list[str]:
        """Of the approved plan that is being carried out."""


class ProposePlan(Tool):
    """Put your plan to the user, once you have explored enough. If they approve it, plan mode ends and you
    carry it out. If they reject it with a reason, revise it and propose again."""

    tool_name = "propose_plan"
    read_only = True
    on_demand = True
    tool_display = Display(kind="switch_mode", label="proposal", card="answer")
    tool_traits = Traits(proposes_plan=True, contained=True)

    summary: str = Field("", max_length=4000, description="what you found and your approach, in brief")
    steps: list[Line] = Field(min_length=1, max_length=30, description="concrete, ending with the check")
    confidence: Literal["low", "medium", "high"]
    questions: list[Line] = Field(default_factory=list, max_length=10, description="those still open")

    @field_validator("confidence", mode="before")
    @classmethod
    def _in_lower_case(cls, confidence: object) -> object:
        return confidence.strip().lower() if isinstance(confidence, str) else confidence

    async def prepare(self, context: Context) -> Prepared:
        context.service(Planner).check_proposal(context.step)
        parts = [self.summary.strip(), numbered(self.steps)]
        if self.questions:
            parts += ["**Open questions**", "\n".join(f"- {question}" for question in self.questions)]
        size = "1 step" if len(self.steps) == 1 else f"{len(self.steps)} steps"
        return Prepared(
            title=f"{size}, {self.confidence} confidence",
            text="\n\n".join(filter(None, parts)),
            is_question=True,
        )

    async def run(self, context: Context, prepared: Prepared) -> Result:
        planner = context.service(Planner)
        steps = [PlanStep(text=text, status="pending") for text in self.steps]
        steps[0].status = "in_progress"
        steps = _after(planner.finished_steps(), steps)
        planner.leave_plan_mode()
        text = "The user approved the plan. Carry it out now, and mark each step with update_plan."
        if self.questions:
            text += " Where an open question matters, ask it or say what you assumed."
        return Result(text, details={"plan": [step.model_dump() for step in steps]})

    def runs_in_parallel(self, context: Context) -> bool:
        return False  # the calls after it are judged in the mode that it leads to


class UpdateApprovedPlan(UpdatePlan):
    # Stands in for `update_plan`: a new list that leaves out finished steps replaces only the others.
    __doc__ = UpdatePlan.__doc__

    async def prepare(self, context: Context) -> Prepared:
        return await self._whole(context).prepare(context)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await self._whole(context).run(context, prepared)

    def _whole(self, context: Context) -> UpdatePlan:
        return UpdatePlan.model_construct(steps=_after(context.service(Planner).finished_steps(), self.steps))


def _after(finished: Sequence[str], steps: Sequence[PlanStep]) -> list[PlanStep]:
    if sum(step.status == "done" for step in steps) >= len(finished):
        return list(steps)  # they are all there, if in other words
    named = {step.text for step in steps}
    return [*(PlanStep(text=text, status="done") for text in finished if text not in named), *steps]


def numbered(steps: Sequence[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))


class Interviewer(ABC):
    @abstractmethod
    def earlier_answer(self, step: int, question: str, again: bool) -> str | None:
        """None if the question is to be put. Raises ToolError if there is no one to put it to."""


class AskUser(Tool):
    """Ask the user one question and wait. Only for a decision of theirs that you cannot look up or safely
    assume. They pick a choice or write their own answer."""

    tool_name = "ask_user"
    read_only = True
    on_demand = True
    tool_display = Display(label="question", card="answer")
    tool_traits = Traits(
        contained=True,
        short_schema=ShortSchema(
            "Ask the user, if the task cannot be done without their answer.", ("question",), position=6
        ),
    )

    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    choices: list[Choice] = Field(default_factory=list, max_length=9)
    again: bool = Field(False, description="a remembered answer does not fit")

    async def prepare(self, context: Context) -> Prepared:
        title = self.question.partition("\n")[0][:200]
        if known := context.service(Interviewer).earlier_answer(context.step, self.question, self.again):
            return Prepared(title=title, payload=known)
        return Prepared(title=title, text=self.question, choices=self.choices, is_question=True)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        if known := prepared.payload:
            text = f"Not asked. The user once answered: {known}\nIf that does not fit, set `again`."
            return Result(text, details={"answer": known, "remembered": True})
        if not context.answer:
            return Result("The user gave no answer. Use your judgement, and say what you assumed.")
        return Result(f"The user answered: {context.answer}", details={"answer": context.answer})
