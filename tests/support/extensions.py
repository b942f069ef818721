"""What an engine sent and said, and plugins that are installed for one test."""

import re
import sys
from pathlib import Path

import pytest

from agent_tui.core.signals import Notice
from agent_tui_sessions.events import TurnEnded

DOCS = Path(__file__).parents[2] / "docs"


def sent(engine):
    """Each request as one text."""
    return ["\n".join(message.text for message in request.messages) for request in engine.model.requests]


async def notices_of(engine, prompt):
    """Runs a turn, and returns the notices that the user was shown."""
    items = engine.subscribe(engine.state.seq)
    engine.send(prompt)
    notices = []
    async for item in items:
        if isinstance(item, Notice):
            notices.append(item.text)
        elif isinstance(item, TurnEnded):
            break
    await engine.wait()
    return "\n".join(notices)


def example(heading, language):
    """The first code block in that language under a heading of the manual's page on extending."""
    page = (DOCS / "extending.md").read_text()
    return re.search(f"\n## {heading}\n.*?```{language}\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(group, name, "module:object", source)` leaves what an installer would."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def put(group, name, target, source):
        (site / f"{target.partition(':')[0]}.py").write_text(source)
        metadata = site / f"{name}-1.0.dist-info"
        metadata.mkdir(exist_ok=True)
        (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
        monkeypatch.syspath_prepend(site)

    yield put
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)
