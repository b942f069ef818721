"""Starts a run, in the interface or in batch."""

import argparse
import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from agent_tui.errors import ResumeElsewhere, UsageError
from agent_tui.models.client import ModelProcess
from agent_tui.util import garbage_collector

from .batch_output import BatchOutput, exit_on_signal
from .options import settings_of

if TYPE_CHECKING:
    from agent_tui.batch.runner import Job
    from agent_tui.models.protocol import Model
    from agent_tui.wiring.launcher import Launcher

MAX_ATTEMPTS = 8


def run(arguments: argparse.Namespace) -> int:
    _exit_on_sigterm()
    _reopen_closed_streams()
    _recover_prompt(arguments)
    if arguments.batch or arguments.attempts:
        with BatchOutput(arguments.output, arguments.summary) as output:
            return _run(arguments, output)
    if arguments.summary is not None:
        raise UsageError("--summary goes with --batch. After any session, run `agent-tui sessions summary`.")
    try:
        return _run(arguments, None)
    except ResumeElsewhere as target:
        prompt = [target.prompt] if target.prompt else []
        changes = {"resume": target.session_id, "prompt": prompt, "latest": False, "trust": False}
        return run(argparse.Namespace(**vars(arguments) | changes | {"worktree": None}))


def _run(arguments: argparse.Namespace, output: BatchOutput | None) -> int:
    _check_flags(arguments)
    # First of all, so that litellm loads while everything else gets ready.
    model = ModelProcess.spawn()
    garbage_collector.pause()
    from agent_tui.wiring.launcher import outside_worktree

    from .inputs import current_workspace
    from .stop import registered

    arguments.attach = [Path(name).expanduser().absolute() for name in arguments.attach or ()]
    if arguments.resume or (arguments.latest and arguments.worktree is None):
        _enter_folder_of(arguments.resume)
    launcher = make_launcher(arguments, model)
    if output:
        output.format = launcher.settings.output
    _, here = outside_worktree(current_workspace())
    if here and arguments.attempts:
        raise UsageError(f"This is a session's worktree. Start the attempts in {here.origin}.")
    with registered():
        if arguments.attempts:
            from .attempts import run_attempts

            _warn_of_untrusted(launcher)
            return run_attempts(
                launcher, _job(arguments, output), arguments.attempts, ask=not arguments.batch
            )
        if arguments.worktree is None and here is None:
            return _run_session(launcher, arguments, output)
        from .worktree import chosen, in_worktree

        worktree = here if here and arguments.worktree is None else chosen(launcher, arguments.worktree)
        with in_worktree(launcher, worktree, must_exist=arguments.latest) as (inside, facts):
            return _run_session(inside, arguments, output, worktree=facts)


def _exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, exit_on_signal)


def _reopen_closed_streams() -> None:
    """Points a closed stdout or stderr at /dev/null.

    After `2>&-` there is no `sys.stderr`, and `print` would send the progress to standard output.
    """
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))


def _run_session(
    launcher: "Launcher", arguments: argparse.Namespace, output: BatchOutput | None, **more: object
) -> int:
    session_id = _latest_session(launcher) if arguments.latest else arguments.resume or None
    if arguments.batch:
        return run_headless(launcher, _job(arguments, output, **more), session_id)
    from agent_tui.ui.app import run_tui

    return run_tui(launcher, _prompt(arguments), session_id, pick=arguments.resume == "")


def _prompt(arguments: argparse.Namespace) -> str | None:
    return " ".join(arguments.prompt) if arguments.prompt else None


def _job(arguments: argparse.Namespace, output: BatchOutput | None, **more: object) -> "Job":
    from agent_tui.batch.runner import Job

    from .inputs import batch_prompt

    prompt = batch_prompt(_prompt(arguments), bool(arguments.latest or arguments.resume))
    return Job(
        prompt,
        arguments.attach,
        arguments.approve,
        more=more,
        observer=output,
        keeps_jobs=arguments.keep_jobs,
    )


def _recover_prompt(arguments: argparse.Namespace) -> None:
    """Takes the prompt back from `--worktree "fix the bug"`, where argparse reads it as the name."""
    name = arguments.worktree or ""
    if not arguments.prompt and (name == "-" or len(name.split()) > 1):
        arguments.prompt = [name]
        arguments.worktree = ""


def _check_flags(arguments: argparse.Namespace) -> None:
    if arguments.approve is not None and not (arguments.batch and (arguments.latest or arguments.resume)):
        raise UsageError("--approve and --reject answer a paused run. Add --batch, and -c or -r ID.")
    if arguments.batch and arguments.resume == "":
        raise UsageError("--batch cannot open the picker. Give -r an id from `agent-tui sessions list`.")
    _check_worktree_flags(arguments)
    if arguments.attach and not (arguments.batch or arguments.attempts):
        raise UsageError("--attach goes with --batch. In the interface, type @ and the file's name.")
    if arguments.output_schema is not None and not arguments.batch:
        raise UsageError("--output-schema goes with --batch.")
    if arguments.keep_jobs and (arguments.attempts or not arguments.batch):
        raise UsageError("--keep-jobs goes with --batch, and not with --attempts.")
    if not arguments.batch:
        require_terminal()


def _check_worktree_flags(arguments: argparse.Namespace) -> None:
    is_resuming = arguments.latest or arguments.resume is not None
    if arguments.worktree is not None and (arguments.resume or (is_resuming and not arguments.worktree)):
        raise UsageError("A session goes on where it began. Give -r ID alone, or -c with --worktree NAME.")
    if arguments.attempts is None:
        return
    if not 1 <= arguments.attempts <= MAX_ATTEMPTS:
        raise UsageError(f"--attempts takes a number from 1 to {MAX_ATTEMPTS}.")
    if is_resuming:
        raise UsageError("--attempts starts new sessions. Leave out -c and -r.")
    if not (arguments.batch or arguments.prompt):
        raise UsageError('--attempts needs the task, as in: agent-tui --attempts 3 --check pytest "fix it"')


def require_terminal() -> None:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        raise UsageError("The interface needs a terminal. In a script or a pipe, add --batch.")


def make_launcher(arguments: argparse.Namespace, model: "Model") -> "Launcher":
    """Loads the config, and makes the launcher. In one of our worktrees, it is for the main checkout."""
    from agent_tui.config.loader import load_config
    from agent_tui.wiring.launcher import Launcher, outside_worktree

    from .inputs import current_workspace

    _exit_on_sigterm()
    workspace, _ = outside_worktree(current_workspace())
    has_attempts = bool(getattr(arguments, "attempts", None))
    loaded = load_config(workspace.root, settings_of(arguments), arguments.batch or has_attempts)
    # Attempts are ranked by their checks, which could not run unasked without a sandbox.
    launcher = Launcher(loaded, workspace, model, sandbox_optional=not has_attempts)
    if getattr(arguments, "trust", False):
        launcher.trust()
    return launcher


def run_headless(launcher: "Launcher", job: "Job", session_id: str | None = None, demo: bool = False) -> int:
    import asyncio

    from agent_tui.batch.runner import run_batch

    async def main() -> int:
        if session_id is None and not demo:
            launcher.prefetch_git_state()
        try:
            return await run_batch(launcher.open_demo if demo else lambda: launcher.open(session_id), job)
        finally:
            await launcher.close()

    if not demo:
        _warn_of_untrusted(launcher)
    return asyncio.run(main())


def _warn_of_untrusted(launcher: "Launcher") -> None:
    from agent_tui.wiring.launcher import untrusted_settings

    if left_out := untrusted_settings(launcher.config):
        print(f"Left out of this repository's config until you pass --trust: {left_out}", file=sys.stderr)


def _latest_session(launcher: "Launcher") -> str:
    for info in launcher.store.sessions(launcher.project, limit=1):
        return info.id
    raise UsageError(
        f"There is no session in {launcher.workspace.root} to continue. Start one without -c, or, if the "
        "repository was at another path before, run `agent-tui sessions adopt`."
    )


def _enter_folder_of(prefix: str | None) -> None:
    """Changes to a session's folder, if that still exists.

    Without a prefix, the session is the newest of this repository and its worktrees.
    """
    from agent_tui.util.text import plain
    from agent_tui.wiring.stores import chosen_store

    from .inputs import current_workspace, sessions_here

    with closing(chosen_store()) as store:
        sessions = [store.find(prefix)] if prefix else sessions_here(store)
    folder = next((Path(info.workspace) for info in sessions if Path(info.workspace).is_dir()), None)
    if folder and folder != current_workspace().root:
        print(plain(f"Resuming in {folder}"), file=sys.stderr)
        os.chdir(folder)
