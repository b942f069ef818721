"""Redraws docs/images/ from the real app, by running the demo: `python docs/screenshots.py`."""

import asyncio
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from agent_tui import config
from agent_tui.models.scripted import ScriptedModel
from agent_tui.ui.app import AgentApp
from agent_tui.ui.opening import Start
from agent_tui.wiring import Launcher
from agent_tui_sandboxes.workspace import Workspace

IMAGES = Path(__file__).parent / "images"
FONTS = '"DejaVu Sans Mono", Menlo, Consolas, monospace'
SHOTS = {"main": ("dark", (120, 38)), "narrow": ("light", (80, 24))}


def self_contained(svg: str) -> str:
    """Without the web fonts that the export would fetch."""
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    # For viewers that trim spaces, or that do not stretch text to its cells.
    svg = svg.replace("<text ", '<text xml:space="preserve" ').replace(
        "font-size: 20px", "font-size: 20.26px"
    )
    return re.sub(r"font-family: [^;]+;", f"font-family: {FONTS};", svg)


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


async def shoot(folder: Path, theme: str, size: tuple[int, int]) -> str:
    """The demo at the moment when its edit waits for approval."""
    launcher = Launcher(
        config.load(folder, {"theme": theme}, False), Workspace.around(folder), ScriptedModel()
    )
    app = AgentApp(launcher, Start(demo=True))
    approval = app.main.panes.approval
    try:
        async with app.run_test(size=size) as pilot:
            await until(lambda: not app.main.prompt.is_empty)
            await pilot.press("enter")
            await until(lambda: approval.request and not approval.guard.seconds_left())
            await pilot.press("y")
            await until(
                lambda: approval.request and approval.request.diff and not approval.guard.seconds_left()
            )
            await pilot.pause(0.3)
            return self_contained(app.export_screenshot())
    finally:
        await app.main.session.close()
        await launcher.close()


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AGENT_TUI_HOME"] = str(Path(scratch, "state"))
        for name, (theme, size) in SHOTS.items():
            path = IMAGES / f"{name}.svg"
            path.write_text(asyncio.run(shoot(Path(scratch), theme, size)), encoding="utf-8")
            print(path)


if __name__ == "__main__":
    main()
