"""Asks whether to trust a repository's config. The safe answer comes first."""

from collections.abc import Sequence
from typing import Any

from textual.app import App

from agent_tui.ui.blocks import Code
from agent_tui.util.units import counted

from .content import GAP, Prose
from .listing import Item
from .question import Interruption


async def ask_about_trust(app: App[Any], wanted: Sequence[str]) -> bool:
    explanation = [
        Prose(
            "Its ",
            (".agent-tui/config.toml", "bold"),
            f" asks for {counted(len(wanted), 'setting')} that only you can allow:",
        ),
        GAP,
        *(Code(setting, "toml", prefix="│ ") for setting in wanted),
        GAP,
        Prose(
            (
                "Such settings can loosen rules, send your code elsewhere or run programs on your machine.",
                "muted",
            )
        ),
    ]
    answers = [
        Item(False, "Go on without them", "its stricter settings still apply"),
        Item(True, "Trust this config", "until it, or a script that it runs, changes"),
    ]
    question = Interruption("Trust this repository?", explanation, answers, escape="go on without them")
    return bool(await app.push_screen_wait(question.add_class("warning")))
