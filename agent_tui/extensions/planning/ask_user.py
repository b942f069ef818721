from abc import ABC, abstractmethod
from typing import Annotated

from pydantic import Field, StringConstraints

from agent_tui_tools.base import Context, Prepared, Result, Tool

Choice = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]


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
