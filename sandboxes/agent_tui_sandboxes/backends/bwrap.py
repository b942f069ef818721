"""Isolation by bubblewrap: Linux namespaces with no engine, always on the host's own toolchains."""

import asyncio
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import NoBubblewrap, SandboxUnavailable
from ..git.host_git import host_path, host_program
from ..shell.runner.connection import RunnerConnection, connect_to_child
from ..shell.runner.pipes import SharedPipes
from ..workspace import Workspace
from . import install_hints
from .isolation.memory_limit import MemoryLimit
from .isolation.mounts import Mount
from .isolation.paths import HOSTNAME, PIPES, TMP, system_links
from .isolation.state_folder import RuntimeFolder
from .profiles import SandboxProfile
from .seccomp.filter import denial_filter
from .seccomp.syscalls import ARCHITECTURES

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


class Bubblewrap:
    kind = "bwrap"
    image: str | None = None

    def __init__(
        self, workspace: Workspace, profile: SandboxProfile, on_notice: Callable[[str], None] = lambda _: None
    ) -> None:
        """Raises SandboxUnavailable unless bubblewrap works here. Blocks."""
        if profile.image not in (None, "host"):
            raise SandboxUnavailable(
                f"bubblewrap cannot run the image {profile.image}. Use Docker, or --image host."
            )
        self._program = _working_program(workspace)
        self._path = host_path(workspace)
        self._tmp_size = ["--size", str(profile.memory_bytes)] if _can_size_tmp(self._program) else []
        self.user = (os.getuid(), os.getgid())
        self._profile = profile
        self._on_notice = on_notice
        # Should the machine run out of memory first, the kernel picks a command before the user's programs.
        self.preamble = "echo 500 >/proc/self/oom_score_adj\n"
        self.limits = f"{profile.memory} of memory, no limit on CPU or processes"
        if _counts_processes_by_sandbox():
            # bash calls the limit -u, and dash -p.
            self.preamble += f"ulimit -u {profile.processes} || ulimit -p {profile.processes}"
            self.limits = f"{profile.memory} of memory, no limit on CPU, {profile.processes} processes"

    async def launch(
        self, mounts: Sequence[Mount], scratch: RuntimeFolder, program: Sequence[str]
    ) -> RunnerConnection:
        pipes = scratch.new_pipes_folder()
        arguments = [self._program, *_ISOLATION, "--hostname", HOSTNAME, "--proc", "/proc", "--dev", "/dev"]
        # Root needs no capability to write these, and bubblewrap does not always cover them.
        for setting in ("/proc/sys", "/proc/sysrq-trigger"):
            arguments += ["--ro-bind-try", setting, setting]
        for folder in (str(TMP), "/dev/shm"):
            arguments += [*self._tmp_size, "--tmpfs", folder]
        for name, target in system_links().items():
            arguments += ["--symlink", target, f"/{name}"]
        for mount in (*mounts, Mount(pipes, PIPES)):
            arguments += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target)]
        arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--as-pid-1"]
        return await self._start(arguments, program, SharedPipes(pipes, PIPES))

    async def _start(
        self, arguments: list[str], program: Sequence[str], pipes: SharedPipes
    ) -> RunnerConnection:
        info, info_end = os.pipe()
        limit = MemoryLimit(partial(_first_process, info), self._profile.memory_bytes, self._kill_reporter())
        try:
            with _filter_options() as (options, descriptors):
                arguments = [*arguments, *options, "--info-fd", str(info_end), *program]
                # bubblewrap's own environment can be read from inside, so it gets none of the user's.
                link = await connect_to_child(
                    arguments, {"PATH": self._path}, pipes, [info_end, *descriptors]
                )
        finally:
            os.close(info_end)

        async def stop() -> None:
            limit.stop()
            await link.stop()

        return replace(link, stop=stop)

    def _kill_reporter(self) -> Callable[[str], None]:
        loop = asyncio.get_running_loop()

        def report(program: str) -> None:
            text = (
                f"{program!r} was killed: commands took more than {self._profile.memory} of memory. "
                "The user can raise `memory` in a sandbox profile."
            )
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._on_notice, text)

        return report

    def clear_stale(self, scratch_folder: Path) -> None:
        """The kernel has ended everything already."""

    def close(self) -> None:
        """Nothing is held between launches."""


@contextmanager
def _filter_options() -> Iterator[tuple[list[str], list[int]]]:
    """The options for the system-call filter, and the descriptor that they name."""
    if os.uname().machine not in ARCHITECTURES:
        yield [], []
        return
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(denial_filter())
        file.seek(0)
        yield ["--seccomp", str(file.fileno())], [file.fileno()]


def _first_process(info: int) -> int:
    with open(info, "rb") as file:
        return int(json.load(file)["child-pid"])


def _working_program(workspace: Workspace) -> str:
    if sys.platform != "linux":
        raise NoBubblewrap("bubblewrap runs only on Linux.")
    program = host_program("bwrap", workspace)
    if program is None:
        hint = install_hints.install_bubblewrap(install_hints.System.detect())
        raise NoBubblewrap(f"bubblewrap is not installed. {hint}")
    trial = [program, *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    result = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True, env={})
    if result.returncode:
        hint = install_hints.unblock_bubblewrap(install_hints.System.detect())
        raise NoBubblewrap(f"bubblewrap cannot create a sandbox here ({result.stderr.strip()}). {hint}")
    return program


def _can_size_tmp(program: str) -> bool:
    is_setuid = os.stat(program).st_mode & stat.S_ISUID
    usage = subprocess.run([program, "--help"], stdin=subprocess.DEVNULL, capture_output=True, env={})
    return b"--size" in usage.stdout and not is_setuid


def _counts_processes_by_sandbox() -> bool:
    """Before Linux 5.14 the limit counted all of the user's processes. It never binds root."""
    version = tuple(int(number) for number in re.findall(r"\d+", os.uname().release)[:2])
    return version >= (5, 14) and os.getuid() != 0
