"""Starts a run, in the interface or in batch."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from agent_tui.errors import UsageError
from agent_tui.models.client import ModelProcess

from .options import settings_of

if TYPE_CHECKING:
    from agent_tui.batch import Job
    from agent_tui.models.protocol import Model
    from agent_tui.wiring import Launcher


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    # First of all, so that litellm loads while everything else gets ready.
    model = ModelProcess.spawn()
    from .stop import registered

    if arguments.resume:
        _enter_folder_of(arguments.resume)
    launcher = make_launcher(arguments, model)
    session_id = _latest_session(launcher) if arguments.latest else arguments.resume or None
    prompt = " ".join(arguments.prompt) if arguments.prompt else None
    files = [Path(name) for name in arguments.attach or ()]
    with registered():
        if not arguments.batch:
            from agent_tui.ui.app import run_tui

            return run_tui(launcher, prompt, session_id, pick=arguments.resume == "")

        from agent_tui.batch import Job

        from .stdin import batch_prompt

        job = Job(batch_prompt(prompt, session_id is not None), files, arguments.approve)
        return run_headless(launcher, job, session_id)


def _check_flags(arguments: argparse.Namespace) -> None:
    if arguments.approve is not None and not (arguments.batch and (arguments.latest or arguments.resume)):
        raise UsageError("--approve and --reject answer a paused run. Add --batch, and -c or -r ID.")
    if arguments.batch and arguments.resume == "":
        raise UsageError("--batch cannot open the picker. Give -r an id from `agent-tui sessions list`.")
    if arguments.attach and not arguments.batch:
        raise UsageError("--attach goes with --batch. In the interface, type @ and the file's name.")
    if not arguments.batch:
        require_terminal()


def require_terminal() -> None:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        raise UsageError("The interface needs a terminal. In a script or a pipe, add --batch.")


def make_launcher(arguments: argparse.Namespace, model: "Model") -> "Launcher":
    from agent_tui import config
    from agent_tui.wiring import Launcher

    from .places import current_workspace

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    workspace = current_workspace()
    launcher = Launcher(
        config.load(workspace.root, settings_of(arguments), arguments.batch), workspace, model
    )
    if getattr(arguments, "trust", False):
        launcher.trust()
    return launcher


def run_headless(launcher: "Launcher", job: "Job", session_id: str | None = None, demo: bool = False) -> int:
    import asyncio

    from agent_tui.batch import run_batch
    from agent_tui.text import one_line

    async def main() -> int:
        try:
            return await run_batch(launcher.open_demo if demo else lambda: launcher.open(session_id), job)
        finally:
            await launcher.close()

    if launcher.untrusted and not demo:
        wishes = one_line("; ".join(launcher.untrusted), 400)
        print(
            f"Left out of {launcher.config.repository.path} until you pass --trust: {wishes}", file=sys.stderr
        )
    return asyncio.run(main())


def _latest_session(launcher: "Launcher") -> str:
    for info in launcher.store.sessions(launcher.project, limit=1):
        return info.id
    raise UsageError(f"There is no session in {launcher.workspace.root} to continue. Start one without -c.")


def _enter_folder_of(prefix: str) -> None:
    """A session goes on in its own folder while that exists, and in the current one once it has gone."""
    from agent_tui import paths
    from agent_tui.text import plain
    from agent_tui_sessions.store import Store

    from .places import current_workspace

    store = Store(paths.data_folder())
    try:
        folder = Path(store.find(prefix).workspace)
    finally:
        store.close()
    if folder != current_workspace().root and folder.is_dir():
        print(plain(f"Resuming in {folder}"), file=sys.stderr)
        os.chdir(folder)
