"""Cards for what is more than a call and its output: plans, questions, sub-agents and checks."""

from rich.style import Style
from rich.text import Text

from agent_tui.core.event_text import changed_tests_warning, check_result
from agent_tui.ui.blocks import Prose
from agent_tui.ui.lines import clip, indent, spread, wrap
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line, plain
from agent_tui.util.units import counted, format_cost, format_seconds
from agent_tui_sessions import events
from agent_tui_sessions.records import Charge
from agent_tui_sessions.state import total

from ..step_labels import display_of, short_name, status_mark
from .cards import EXPANDED_LINES, FOLDED_OUTPUT_LINES, OutputCard, ToolCard, with_bar
from .entries import FOLDED_MESSAGE_LINES, MARGIN, left_out


class AnsweredCard(ToolCard):
    """A plan or a question, with what the user made of it."""

    is_brief = False

    def _output(self, width: int, palette: Palette) -> list[Text]:
        if self.finished is None:
            return []
        details = self.finished.details
        shown = self.request.text if self.request and self.expanded else ""
        if "plan" in details:
            steps = (step["text"] for step in details["plan"] if step["status"] != "done")
            edited = self.answer and self.answer.arguments
            shown = (
                shown
                if shown and not edited
                else "\n".join(f"{at}. {step}" for at, step in enumerate(steps, 1))
            )
        lines = _head(Prose(shown).draw(width - 4, palette), self.expanded, FOLDED_MESSAGE_LINES, palette)
        if "answer" in details:
            origin = (" (remembered)" if details.get("remembered") else "", palette.muted)
            lines += wrap(Text.assemble((plain(details["answer"]), Style(bold=True)), origin), width - 4)
        elif self.finished.outcome != "ok" and self.output:
            lines += wrap(Text(plain(self.output), palette.muted), width - 4)
        return with_bar(lines, palette)


class SubAgentCard(ToolCard):
    """Its latest steps while it works; then its answer, and what it changed."""

    is_brief = False

    def __init__(self, tool: str, title: str) -> None:
        super().__init__(tool, title)
        self._steps: dict[int, events.ToolStarted | events.ToolFinished] = {}
        self._charges: list[Charge] = []
        self._answer = ""

    def follow(self, event: events.OwnEvent) -> None:
        if isinstance(event, events.ToolStarted | events.ToolFinished):
            self._steps[event.step] = event
        elif isinstance(event, events.Charged):
            self._charges.append(event.charge)
        if isinstance(event, events.ModelResponse):
            self._answer = event.text
        self.changed()

    def finish(self, finished: events.ToolFinished) -> None:
        results = [step for step in self._steps.values() if isinstance(step, events.ToolFinished)]
        effects = {
            "changes": [change for result in results for change in result.changes],
            "diff": "".join(result.diff for result in results),
            "uncovered": [what for result in results for what in result.uncovered],
        }
        super().finish(finished.model_copy(update=effects))

    def _facts(self, palette: Palette) -> list[Text]:
        spent = total(self._charges)
        cost = format_cost(spent.cost_usd, spent.estimated) if spent.cost_usd else ""
        own = [counted(len(self._steps), "step") if self._steps else "", cost]
        return [*(Text(fact, palette.muted) for fact in own), *super()._facts(palette)]

    def _output(self, width: int, palette: Palette) -> list[Text]:
        lines = self._step_lines(width - 4, palette) if self.expanded or not self.finished else []
        if self.finished:
            answer = Prose(self._answer if self.finished.outcome == "ok" else self.output).draw(
                width - 4, palette
            )
            lines += _head(answer, self.expanded, FOLDED_OUTPUT_LINES, palette)
        return with_bar(lines, palette)

    def _step_lines(self, width: int, palette: Palette) -> list[Text]:
        lines = []
        for step in list(self._steps.values())[-(EXPANDED_LINES if self.expanded else FOLDED_OUTPUT_LINES) :]:
            state = status_mark(step if isinstance(step, events.ToolFinished) else None, palette)
            words = one_line(f"{short_name(step.tool)} {step.title}")
            lines.append(clip(Text.assemble(state, " ", (words, palette.muted)), width))
        return lines


class CheckCard(OutputCard):
    def __init__(self, checked: events.Checked) -> None:
        self._checked = checked
        self.output = checked.output

    def body(self, width: int, palette: Palette) -> list[Text]:
        checked = self._checked
        has_passed = checked.exit_code == 0
        sign, style = ("✓", palette.success) if has_passed else ("✗", palette.error)
        left = Text.assemble((sign, style), " ", ("check", Style(bold=True)), " ", one_line(checked.command))
        time = (f"  {format_seconds(checked.seconds)}", palette.muted)
        lines = [spread(left, Text.assemble((check_result(checked), style), time), width)]
        if self.expanded or not has_passed:
            lines += self._tail(EXPANDED_LINES if self.expanded else FOLDED_OUTPUT_LINES, width, palette)
        if checked.changed_tests:
            flag = Text(plain(changed_tests_warning(checked.changed_tests)), palette.warning)
            lines += indent(wrap(flag, width - 4), Text.assemble(MARGIN, ("! ", palette.warning)))
        return lines


def card_for(tool: str, title: str) -> ToolCard:
    kinds = {"answer": AnsweredCard, "sub_agent": SubAgentCard}
    return kinds.get(display_of(tool).card, ToolCard)(tool, title)


def _head(lines: list[Text], expanded: bool, folded_limit: int, palette: Palette) -> list[Text]:
    limit = EXPANDED_LINES if expanded else folded_limit
    return [*lines[:limit], left_out(len(lines) - limit, palette)] if len(lines) > limit + 1 else list(lines)
