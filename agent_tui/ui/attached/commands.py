"""The slash commands of a run on a service."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Protocol

from agent_tui.errors import UsageError
from agent_tui.ui.commands.host import Viewer, require_idle
from agent_tui.ui.commands.registry import SlashCommand
from agent_tui.ui.commands.reports import command_rows, open_help
from agent_tui.ui.keys import ACTIONS
from agent_tui.ui.screens import content
from agent_tui.util.text import decode
from agent_tui.util.units import counted, format_cost
from agent_tui_sessions.archives import atomic_write

from ..commands.registry import COMMANDS as LOCAL
from ..screens.dialog import Reader
from .session import AttachedRun


class _Screen(Viewer, Protocol):
    @property
    def engine(self) -> AttachedRun: ...


def _own(function: str, summary: str, argument: str = "") -> SlashCommand:
    return SlashCommand(f"commands.{function}", summary, argument, "agent_tui.ui.attached")


COMMANDS = {
    "help": _own("show_help", LOCAL["help"].summary),
    "status": _own("status", "The run, its service and your budget"),
    "diff": _own("diff", "See the run's changes"),
    "patch": _own("patch", "Save the run's changes on this machine, for git apply", "[file]"),
    "export": _own("export", "Save the run on this machine as Markdown or HTML", "[file]"),
    "continue": _own("carry_on", LOCAL["continue"].summary),
    **{name: LOCAL[name] for name in ("cost", "copy", "theme")},
    "quit": replace(LOCAL["quit"], summary="Detach; the run goes on"),
}
_SO_FAR = "when the run last stopped or waited"  # the service keeps the patch of that moment
# What the keys do here, where that differs. None for those that do nothing.
_KEYS = {
    "interrupt": "Interrupt the run",
    "quit": "Clear the draft; twice, detach",
    "cycle_mode": None,
    "prompt.queue": None,
    "prompt.image": None,
}


async def show_help(host: _Screen, _: str) -> None:
    described = zip(ACTIONS, host.key_help(), strict=True)
    keys = [(key, summary) for action, (key, usual) in described if (summary := _KEYS.get(action, usual))]
    await open_help(host, command_rows(COMMANDS), keys)


async def status(host: _Screen, _: str) -> None:
    run, line = host.engine, host.engine.status()
    account = await run.client.me()
    budget = account.budget
    table = content.facts(
        ("Run", f"{run.id} · {run.record.status} · {counted(run.state.last_step, 'step')}"),
        ("Service", f"{run.client.address.url} · as {account.user}"),
        ("Repository", " · ".join(filter(None, [run.record.repository, line.branch]))),
        ("Model", line.model),
        ("Mode", line.mode),
        ("Sandbox", line.sandbox if line.isolated else ("none: commands run on the server", "error")),
        ("Cost", format_cost(line.cost_usd, line.estimated)),
        ("Budget", f"{format_cost(budget.left_usd)} left of {format_cost(budget.usd)}" if budget else ""),
    )
    host.show(content.Report([content.Heading("Status", "attached"), table]))


async def diff(host: _Screen, _: str) -> None:
    title = f"Changes as they were {_SO_FAR}" if host.engine.record.status == "running" else "Changes"
    await host.app.push_screen_wait(Reader(title, content.diff(decode(await _changes(host)))))


async def patch(host: _Screen, name: str) -> None:
    _save(host, _destination(host, name, ".patch"), await _changes(host))


async def export(host: _Screen, name: str) -> None:
    path = _destination(host, name, ".md")
    kind: Literal["html", "markdown"] = "html" if path.suffix.lower() in (".html", ".htm") else "markdown"
    _save(host, path, await host.engine.client.export(host.engine.id, kind))


async def carry_on(host: _Screen, _: str) -> None:
    require_idle(host)
    if host.engine.record.status == "done":
        raise UsageError("There is no unfinished turn to carry on.")
    await host.engine.client.resume(host.engine.id)


async def _changes(host: _Screen) -> bytes:
    changes = await host.engine.client.patch(host.engine.id)
    if not changes.strip():
        is_running = host.engine.record.status == "running"
        raise UsageError(f"No file had changed {_SO_FAR}." if is_running else "The run has changed no file.")
    return changes


def _destination(host: _Screen, name: str, suffix: str) -> Path:
    # The id is the service's word, so it must not choose the folder.
    usual = f"run-{''.join(filter(str.isalnum, host.engine.id))[:40]}{suffix}"
    path = Path(name.strip("'\"") or usual).expanduser().absolute()
    if path.is_dir():
        path /= usual
    return path if path.suffix else path.with_suffix(suffix)


def _save(host: _Screen, path: Path, data: bytes) -> None:
    if path.exists():
        raise UsageError(f"{path} exists. Give another name.")
    with atomic_write(path) as file:
        file.write(data)
    host.show(f"Saved {path} on this machine.")
