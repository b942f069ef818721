"""`agent-tui roles`: lists the roles of sub-agents, or has the model draft one."""

import argparse
import asyncio
import re
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.extensions.subagents import roles
from agent_tui.util import front_matter
from agent_tui.util.text import one_line, plain

from .inputs import current_workspace
from .options import add_setting_flags

_INSTRUCTIONS = """\
Write a role for a coding sub-agent from the user's description. Reply with the file alone, in this form:

---
description: "one line that tells the main agent when to use it"
profile: read-only or standard (read-only unless the role must change files)
---
The prompt: a short paragraph on how to work and what to report."""


def configure_roles(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="show each role and its file")
    draft = actions.add_parser("draft", help="have the model write a role into your config folder")
    draft.add_argument("name")
    draft.add_argument("description")
    add_setting_flags(draft)


def run_roles(arguments: argparse.Namespace) -> int:
    return _draft(arguments) if arguments.action == "draft" else _list(current_workspace().root)


def _list(root: Path) -> int:
    code = 0
    for name, path in sorted(roles.role_files(root).items()):
        try:
            summary = one_line(roles.load(name, root).description)
        except UsageError as error:
            summary = str(error)
            code = 1
        print(plain(f"{name}: {summary}\n  {path}"))
    return code


def _draft(arguments: argparse.Namespace) -> int:
    path = roles.user_folder() / f"{arguments.name}.md"
    if not roles.NAME.fullmatch(arguments.name):
        raise UsageError("A role's name takes up to 40 small letters, digits, hyphens and underscores.")
    if path.exists():
        raise UsageError(f"{path} exists already. Edit it, or choose another name.")
    reply = asyncio.run(_ask(arguments))
    text = re.sub(r"\A```\w*\n|\n```\Z", "", reply.strip()) + "\n"
    source = "The model's draft was not saved"
    roles.checked(arguments.name, *front_matter.parse(text, source), source=source)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(plain(f"{text}\nSaved as {path}. Edit it as you like."))
    return 0


async def _ask(arguments: argparse.Namespace) -> str:
    from agent_tui.config.loader import load_config
    from agent_tui.models.client import ModelProcess
    from agent_tui.wiring.single_call import ask_once

    from .options import settings_of

    settings = load_config(current_workspace().root, settings_of(arguments)).settings
    model = ModelProcess.spawn()
    try:
        return await ask_once(settings, model, "role", _INSTRUCTIONS, arguments.description)
    finally:
        await model.close()
