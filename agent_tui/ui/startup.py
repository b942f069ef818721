"""Opens the first session, once the first frame is on screen."""

import asyncio
from dataclasses import dataclass
from importlib import import_module

from agent_tui.errors import ResumeElsewhere

from .main_screen import MainScreen
from .themes import Palette, palette_of


@dataclass(frozen=True)
class Start:
    prompt: str | None = None
    session_id: str | None = None
    pick: bool = False
    demo: bool = False


async def open_first_session(screen: MainScreen, start: Start, warnings: list[str]) -> bool:
    """False if the user chose to quit instead."""
    await asyncio.to_thread(import_module, "agent_tui_sessions.store")  # keys echo meanwhile
    screen.prompt.recover()
    from .screens.startup import open_engine

    launcher, session_id = screen.launcher, start.session_id
    if start.pick and not (session_id := await _pick_here(screen, start)):
        return False
    if start.demo:
        from agent_tui.demo import PROMPT

        engine, draft = await launcher.open_demo(), PROMPT
    elif opened := await open_engine(screen.app, launcher, session_id):
        engine, draft = opened.engine, opened.draft
    else:
        return False
    await screen.session.attach(engine, is_demo=bool(draft))
    for warning in warnings:
        screen.show(warning, "warning")
    early = screen.take_early()
    if draft and screen.prompt.is_empty:
        screen.set_draft(draft)
    elif start.prompt:
        screen.send(start.prompt)
    elif not early:
        engine.carry_on()
    for message in early:
        screen.submit(message)
    await asyncio.to_thread(_warm_up, palette_of(screen.app.theme))
    return True


async def _pick_here(screen: MainScreen, start: Start) -> str | None:
    from .screens.startup import is_elsewhere, pick_session

    session_id = await pick_session(screen.app, screen.launcher)
    if session_id and is_elsewhere(screen.launcher, session_id):
        raise ResumeElsewhere(session_id, start.prompt)
    return session_id


def _warm_up(palette: Palette) -> None:
    """The first reply should not have to wait for its parser and the commonest lexers."""
    from .markdown import Document

    Document("```python\npass\n```\n```bash\ntrue\n```").lines(80, palette)
