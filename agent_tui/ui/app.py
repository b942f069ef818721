"""The terminal interface: its start, its end, and what it prints afterwards."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import textual.screen
from textual import events
from textual.app import App
from textual.worker import WorkerFailed

from agent_tui import logs
from agent_tui.formats import format_cost
from agent_tui.text import plain

from .desktop import BELL, copy_with_programs, notice_sequence
from .driver import Driver
from .keys import KeyMap
from .main_screen import MainScreen
from .opening import Start, open_first_session
from .session import EXPLAINED
from .themes import DARK, TERMINAL, THEMES

if TYPE_CHECKING:
    from agent_tui.wiring import Launcher


class AgentApp(App[None], inherit_bindings=False):
    CSS_PATH = "styles/main.tcss"
    TITLE = "agent-tui"
    ENABLE_COMMAND_PALETTE = False  # the main screen opens it, by a key that can be remapped

    def __init__(self, launcher: "Launcher", start: Start | None = None) -> None:
        colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(driver_class=Driver, ansi_color=True if colourless else None)
        self.animation_level = "none"
        self.failure = ""  # why the interface had to close
        self.refusal: Exception | None = None  # why no session could be opened
        self.keys = KeyMap(launcher.settings.keys)
        self._notify_by = launcher.settings.notify
        self._start = start or Start()
        self._warnings = list(self.keys.problems)
        theme = launcher.settings.theme
        if theme not in THEMES:
            self._warnings.append(f"There is no theme {theme!r}. The themes are {', '.join(THEMES)}.")
        self._use_themes(TERMINAL.name if colourless else theme if theme in THEMES else DARK.name)
        self.set_keymap(self.keys.overrides)
        self.main = MainScreen(launcher, self.keys, self.call_user)

    def _use_themes(self, name: str) -> None:
        for theme in THEMES.values():
            self.register_theme(theme)
        self.theme = name
        for other in set(self.available_themes) - set(THEMES):
            self.unregister_theme(other)

    def get_default_screen(self) -> MainScreen:
        return self.main

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste):
            await self.main.takes_keys.wait()  # or what was typed during start-up would go nowhere
        await super().on_event(event)

    def on_ready(self) -> None:
        self.run_worker(self._open())

    async def _open(self) -> None:
        try:
            if not await open_first_session(self.main, self._start, self._warnings):
                self.exit()
            elif not self.is_headless:
                gc.freeze()  # a full collection over a long session would stall typing
        except EXPLAINED as error:
            self.refusal = error
            self.exit()

    def call_user(self, why: str) -> None:
        if self._notify_by != "off" and self._driver:
            self._driver.write(notice_sequence(why) if self._notify_by == "desktop" else BELL)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if not self.is_headless:
            self.run_worker(lambda: copy_with_programs(text), thread=True)

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print the traceback, with the values of local variables."""
        self.failure = self.failure or logs.unexpected(
            error.error if isinstance(error, WorkerFailed) else error
        )
        super()._handle_exception(error)
        self._exit_renderables.clear()


def run_tui(
    launcher: "Launcher",
    prompt: str | None = None,
    session_id: str | None = None,
    pick: bool = False,
    demo: bool = False,
) -> int:
    # Textual paints at most 60 times a second, so a key that follows a frame could wait 16 ms for its echo.
    textual.screen.UPDATE_PERIOD = 1 / 240  # type: ignore[misc]
    app = AgentApp(launcher, Start(prompt, session_id, pick, demo))
    gc.freeze()  # the modules will never be garbage
    gc.enable()
    last_words = asyncio.run(_run(app, launcher.settings.mouse))
    with suppress(OSError):  # after a hang-up there is nowhere to print
        if last_words:
            print(last_words, flush=True)
        if app.failure:
            print(f"agent-tui: {plain(app.failure)}", file=sys.stderr)
    if app.refusal:
        raise app.refusal
    return app.return_code or 0


async def _run(app: AgentApp, mouse: bool) -> str:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        loop.add_signal_handler(number, app.exit, None, 128 + number)
    try:
        await app.run_async(mouse=mouse)
    finally:
        await app.main.session.close()
        await app.main.launcher.close()
    return farewell(app)


def farewell(app: AgentApp) -> str:
    """The cost, and the command that resumes."""
    session = app.main.session
    if session.is_demo:
        return "That was the scripted demo. Run `agent-tui` in a repository of your own."
    if session.engine is None or session.engine.state.turn is None:
        return ""
    spent = session.engine.state.spent
    cost = "unknown" if spent.cost_usd is None else format_cost(spent.cost_usd, spent.estimated)
    return f"Cost: {cost}\nResume: agent-tui -r {session.engine.id}"
