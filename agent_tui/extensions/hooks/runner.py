"""Runs one hook on the host."""

import asyncio
import json
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_tui.config import paths
from agent_tui.config.loader import Config
from agent_tui.config.settings import Hook
from agent_tui.core.extension import Parts
from agent_tui.util.text import clip, one_line, plain
from agent_tui_sandboxes.backends.local import LocalSandbox
from agent_tui_sandboxes.backends.profiles import SandboxProfile
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.confinement import passes_through
from agent_tui_sandboxes.protocol import Command, SandboxSpec
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sandboxes.util import clock

MAX_OUTPUT = 8000
_KEPT_BYTES = 200_000
_BLOCK_EXIT_CODE = 2
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_UNTRUSTED = (
    "was not run: the repository's config, or a script that it names, has changed since it was trusted. "
    "The user can look it over, and start again with --trust"
)


@dataclass(frozen=True)
class Outcome:
    """What one run of a hook printed, and how it failed if it did."""

    hook: Hook
    output: str = ""
    problem: str = ""  # ends the sentence "The hook ..."

    @property
    def blocks(self) -> bool:
        return bool(self.problem) and self.hook.blocking

    @property
    def text(self) -> str:
        """For the model and the user. Empty if the hook passed and printed nothing."""
        opening = f"The {self.hook.on} hook `{one_line(self.hook.command, 80)}` {self.problem or 'says'}"
        return f"{opening}:\n{self.output}" if self.output else f"{opening}." if self.problem else ""


class HookRunner:
    """Runs hooks on the host, with their input as JSON on stdin."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._host: LocalSandbox | None = None

    async def run(self, hook: Hook, config: Config, payload: Mapping[str, Any]) -> Outcome:
        is_from_repository = config.repository_gave(hook)
        if is_from_repository and not await asyncio.to_thread(config.is_still_trusted):
            return Outcome(hook, problem=_UNTRUSTED)
        printed = bytearray()
        try:
            # Started in the workspace, the user's `python guard.py` would run whatever lies there.
            code = await self._execute(
                hook, config.root if is_from_repository else _own_folder(), payload, printed
            )
            problem = (
                ""
                if code == 0
                else "objects"
                if code == _BLOCK_EXIT_CODE
                else f"failed with exit code {code}"
            )
        except TimeoutError:
            problem = f"timed out after {hook.timeout:g} seconds"
        except (SandboxError, OSError) as error:
            problem = f"could not be started ({error})"
        output = plain(output_text(bytes(printed), self._parts.tool_env.redactor.redact))
        return Outcome(hook, clip(output.strip(), MAX_OUTPUT), problem)

    async def close(self) -> None:
        if self._host:
            await self._host.close()

    async def _execute(self, hook: Hook, folder: Path, payload: Mapping[str, Any], printed: bytearray) -> int:
        def take(data: bytes) -> None:
            printed.extend(data)
            del printed[_KEPT_BYTES // 2 : -_KEPT_BYTES // 2]

        self._host = self._host or self._open_host()
        with _input_file(payload) as path:
            # Removed once it is open, so that none is left behind if we are killed.
            text = f"exec <{path} || exit; command -p rm -f {path}; /bin/sh -c {shlex.quote(hook.command)}"
            process = await self._host.spawn(Command(text, folder), take)
            try:
                async with clock.timeout(hook.timeout):
                    return (await process.wait()).code
            except BaseException:
                await process.kill()
                raise

    def _open_host(self) -> LocalSandbox:
        """A host shell whose search paths leave out the workspace, where the agent could plant a program."""
        workspace = self._parts.tool_env.workspace
        writable = replace(workspace, added=(*workspace.added, self._parts.config.root))
        variables = [f"AGENT_TUI_WORKSPACE={workspace.root}"]
        for name in filter(os.environ.get, _SEARCH_PATHS):
            folders = filter(os.path.isabs, os.environ[name].split(os.pathsep))
            safe = os.pathsep.join(it for it in folders if not passes_through(Path(it), writable))
            # An empty PATH would stand for the current folder.
            variables.append(f"{name}={safe or os.devnull}")
        return LocalSandbox(
            SandboxSpec(
                workspace,
                self._parts.folder,
                SandboxProfile(variables=variables),
                writes=self._parts.tool_env.recorder.log,
            )
        )


@contextmanager
def _input_file(payload: Mapping[str, Any]) -> Iterator[str]:
    """Writes a hook's input to a temporary file, and yields the path quoted for the shell."""
    descriptor, path = tempfile.mkstemp(dir=paths.data_folder(), prefix="hook-")
    try:
        with open(descriptor, "w") as file:
            print(json.dumps(payload), file=file)
        yield shlex.quote(path)
    finally:
        Path(path).unlink(missing_ok=True)


def _own_folder() -> Path:
    folder = paths.config_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
