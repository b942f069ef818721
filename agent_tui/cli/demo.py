"""`agent-tui demo`: a scripted session on a scratch repository."""

import argparse

from .options import add_batch_flags, add_sandbox_flags
from .run import make_launcher, require_terminal, run_headless
from .stop import registered


def configure_demo(parser: argparse.ArgumentParser) -> None:
    add_batch_flags(parser)
    add_sandbox_flags(parser)


def run_demo(arguments: argparse.Namespace) -> int:
    from agent_tui import demo
    from agent_tui.models.scripted import ScriptedModel

    if not arguments.batch:
        require_terminal()
    launcher = make_launcher(arguments, ScriptedModel())
    with registered():
        if arguments.batch:
            from agent_tui.batch.runner import Job

            return run_headless(launcher, Job(demo.PROMPT, resumable=False), demo=True)

        from agent_tui.ui.app import run_tui

        return run_tui(launcher, demo=True)
