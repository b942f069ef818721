"""`/help`, `/status`, `/context` and `/cost`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from agent_tui import __version__
from agent_tui.errors import UsageError
from agent_tui.ui.blocks import Block
from agent_tui.ui.screens.content import Columns, Heading, Prose, Report, Span, facts, section, spaced
from agent_tui.util import logs
from agent_tui.util.units import counted, format_cost, format_tokens
from agent_tui_sessions.events import Charged, unwrapped
from agent_tui_sessions.records import Charge
from agent_tui_sessions.state import total

from ..screens.dialog import Reader
from .custom import help_rows
from .registry import COMMANDS, CommandScreen, LocalCommandScreen, SlashCommand
from .settings import modes

BAR_CELLS = 20
_TYPING = (
    ("@name", "Attach a file; tab completes its name"),
    ("!command", "Run a command on your machine; the agent sees its output"),
    ("up, down", "Earlier messages"),
)


async def show_help(screen: LocalCommandScreen, _: str) -> None:
    await open_help(
        screen, [*command_rows(COMMANDS), *help_rows(screen.engine)], [*_TYPING, *screen.key_help()]
    )


def command_rows(commands: Mapping[str, SlashCommand]) -> list[tuple[str, str]]:
    return [(f"/{name} {command.argument}".strip(), command.summary) for name, command in commands.items()]


async def open_help(
    screen: CommandScreen, commands: list[tuple[str, str]], keys: list[tuple[str, str]]
) -> None:
    parts = {"Commands": commands, "Keys": keys}
    tables = {
        title: Columns([[(key, "primary"), what] for key, what in rows]) for title, rows in parts.items()
    }
    blocks = spaced(*(section(title, [table]) for title, table in tables.items()))
    await screen.app.push_screen_wait(Reader("Help", blocks))


async def status(screen: LocalCommandScreen, _: str) -> None:
    engine = screen.engine
    line = engine.status()
    window = engine.context_window
    title = engine.store.find(engine.id).title if engine.state.log else ""
    table = facts(
        ("Session", " · ".join(filter(None, [engine.id, title, counted(engine.state.last_step, "step")]))),
        ("Folder", " · ".join(filter(None, [*map(str, engine.workspace.roots), line.branch]))),
        ("Model", line.model + (f" · {line.effort} effort" if line.effort else "")),
        ("Endpoint", engine.settings.api_base or ""),
        ("Mode", f"{line.mode} · {modes(screen)[line.mode]}"),
        ("Sandbox", line.sandbox if line.isolated else ("none: commands run on your machine", "error")),
        ("Context", f"{line.context or 0:.0%} of {format_tokens(window)} tokens" if window else ""),
        ("Cost", format_cost(line.cost_usd, line.estimated)),
        ("Profile", engine.settings.profile if engine.settings.profile != "default" else ""),
        ("Log", str(logs.log_path())),
    )
    screen.show(Report([Heading("Status", f"agent-tui {__version__}"), table]))


async def context(screen: LocalCommandScreen, _: str) -> None:
    parts = screen.engine.context_report()
    if not parts:
        raise UsageError("The context is empty until the first message.")
    used = sum(tokens for _, tokens in parts)
    window = screen.engine.context_window
    whole = max(window or 0, used, 1)
    rows = [_share(name, tokens, whole, "primary") for name, tokens in parts]
    if window:
        rows.append(_share("Free", whole - used, whole, "faint"))
    size = (
        f"about {used:,} of {window:,} tokens" if window else f"about {used:,} tokens; the window is unknown"
    )
    screen.show(Report([Heading("Context", size), Columns(rows, figures=(1, 2))]))


async def cost(screen: CommandScreen, _: str) -> None:
    """Shows each model's calls, tokens and cost. Includes rewound calls, since they were paid for."""
    charges: dict[str, list[Charge]] = defaultdict(list)
    for event in map(unwrapped, screen.engine.state.log):
        if isinstance(event, Charged):
            charges[event.model].append(event.charge)
    if not charges:
        raise UsageError("Nothing has been spent: the model has not been called yet.")
    rows: list[list[Span]] = [
        [(name, "muted") for name in ("Model", "Calls", "Input", "Cached", "Output", "Cost")]
    ]
    rows += [_spending(name, each) for name, each in charges.items()]
    if len(charges) > 1:
        rows.append(_spending(("Total", "bold"), [charge for each in charges.values() for charge in each]))
    spent = screen.engine.state.spent
    blocks: list[Block] = [Heading("Cost", "this session"), Columns(rows, figures=range(1, 6))]
    if spent.estimated:
        blocks.append(Prose(("~ marks an estimate: the provider reported no usage for a call.", "muted")))
    if spent.cost_usd is None:
        blocks.append(Prose(("An unknown price can be set under [prices] in config.toml.", "muted")))
    screen.show(Report(blocks))


def _share(name: str, tokens: int, whole: int, role: str) -> list[Span]:
    bar = "━" * round(tokens / whole * BAR_CELLS) or "╸"
    return [(name, "muted"), f"{tokens:,}", f"{tokens / whole:.0%}", (bar, role)]


def _spending(name: Span, charges: Sequence[Charge]) -> list[Span]:
    spent = total(charges)
    counts = (spent.usage.input_tokens, spent.usage.cached_tokens, spent.usage.output_tokens)
    price = "unknown" if spent.cost_usd is None else format_cost(spent.cost_usd, spent.estimated)
    return [name, f"{len(charges):,}", *map(format_tokens, counts), price]
