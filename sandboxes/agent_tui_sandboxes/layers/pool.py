"""Starts the sandboxes in which commands run on a layer, and has the next one ready."""

import asyncio
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..backends.isolation.backend import Backend
from ..backends.isolation.git_mounts import with_private_git
from ..backends.isolation.mounts import Mount, MountPlan
from ..backends.isolation.paths import is_inside, outermost
from ..backends.isolation.view import SandboxView
from ..errors import SandboxError
from ..git.private.changes import GitChanges
from ..protocol import Command, Process, SandboxSpec
from ..shell.runner.client import Runner
from . import renames
from .caches import CacheLayer
from .git import FOLDER as GIT_FOLDER
from .git import Configs, LayerGit
from .overlay import NoLayer, Overlay, mount_points, remove_tree
from .scan import Change, Scan, Scanner

# An overlay goes on showing what it has once looked up, so it cannot be used after the real files change.
# The caller knows of most changes. This limit is for the rest, such as the user's in `node_modules`.
_REUSE_SECONDS = 5.0
_STARTS = 3
_SPARE_SECONDS = 0.2  # before the next layer starts, so that it does not slow a quick command


class Layer:
    """A running sandbox that has an overlay on each folder of the workspace."""

    def __init__(
        self, folder: Path, caches: list[CacheLayer], backend: Backend, runner: Runner, beside: Runner
    ) -> None:
        self._backend = backend
        self.git: LayerGit | None = None
        self.git_changes: list[GitChanges] = []
        self.folder = folder
        self.runner = runner
        self.beside = beside  # the writable sandbox, whose network it shares
        self.scans: dict[str, Scan] = {}  # by the name of each upper folder
        self.is_halted = False
        self.state = ""  # of the real files when it was first used
        self.first_used = 0  # as `time_ns` gives it
        self._caches = caches

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        return await self.runner.spawn(command, on_output)

    async def scan(self) -> None:
        """Ends the command's remaining processes, and fills `scans`.

        If there are changes, it halts the whole sandbox, so that nothing can alter them once they are shown.
        """
        if await self.runner.kill_all():
            with suppress(OSError):  # such as for a file that the command made unreadable
                self.scans = await asyncio.to_thread(self._scan, is_final=False)
                if not self.has_changes:
                    return
        await self._halt()
        self.scans = await asyncio.to_thread(self._scan, is_final=True)

    async def _halt(self) -> None:
        self.is_halted = True
        with suppress(SandboxError, OSError):
            if self.runner.is_alive:
                await asyncio.to_thread(self._backend.halt, self.runner.connection)
                return
        await self.runner.close()

    @property
    def has_changes(self) -> bool:
        return bool(self.git_changes or self.changes)

    @property
    def changes(self) -> list[Change]:
        return [change for scan in self.scans.values() for change in scan.changes]

    @property
    def caches(self) -> dict[str, list[str]]:
        return {name: scan.caches for name, scan in self.scans.items()}

    def _scan(self, is_final: bool) -> dict[str, Scan]:
        self.git_changes = self.git.collect() if self.git else []
        uppers = {upper_name(cache): cache for cache in self._caches}
        return {name: Scanner(self.folder / name, cache, is_final).scan() for name, cache in uppers.items()}


def upper_name(cache: CacheLayer) -> str:
    return f"upper-{cache.folder.name}"


class Layers:
    """A sandbox's supply of layers. `writable` gives its writable instance, started, with its mounts."""

    def __init__(
        self,
        spec: SandboxSpec,
        backend: Backend,
        view: SandboxView,
        writable: Callable[[], Awaitable[tuple[Runner, MountPlan]]],
    ) -> None:
        self._spec = spec
        self._backend = backend
        self._view = view
        self._writable = writable
        self._roots = outermost(spec.workspace.roots)
        self._spare: asyncio.Task[Layer] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._idle: Layer | None = None  # its commands have written nothing but caches
        self._in_use: set[Layer] = set()
        self._cleanups: set[asyncio.Task[None]] = set()
        self._lock = asyncio.Lock()
        self._git_configs: Configs = {}
        self._obstacle: str | None = None

    async def obstacle(self) -> str:
        """Why no layer can be had, or "" if one can. The first call tries to start one."""
        async with self._lock:
            if self._obstacle is None:
                try:
                    await asyncio.to_thread(self._check_workspace)
                    runner, plan = await self._writable()
                    await asyncio.shield(self._start_spare(runner, plan))
                    self._obstacle = ""
                except (NoLayer, OSError) as error:
                    self._obstacle, self._spare = str(error), None
        return self._obstacle

    async def take(self, state: str) -> Layer:
        """A layer over the real files, which `release` takes back. `state` changes when they may have."""
        async with self._lock:
            runner, plan = await self._writable()
            layer, self._idle = self._idle, None
            if not (layer and _is_reusable(layer, runner, state)):
                await asyncio.to_thread(self._update_caches, layer)
                if layer:
                    self._discard(layer)
                layer = await self._fresh(runner, plan)
                layer.state, layer.first_used = state, time.time_ns()
            self._in_use.add(layer)
            if layer.git:
                await layer.git.update()
            return layer

    def release(self, layer: Layer, is_unchanged: bool) -> None:
        """Takes a layer back. If it has none of the user's changes, its caches are kept."""
        self._in_use.discard(layer)
        if is_unchanged and self._idle is None:
            self._idle = layer
        else:
            self._discard(layer)

    def keep_caches(self, folder: Path, names: dict[str, list[str]]) -> None:
        """Moves caches out of a layer's upper folders, for later commands. Blocking."""
        for cache in self._caches:
            cache.add(folder / upper_name(cache), names.get(upper_name(cache), []))

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        spare, self._spare = self._spare, None
        started = await asyncio.gather(*filter(None, [spare]), return_exceptions=True)
        for layer in (*started, self._idle, *self._in_use):
            if isinstance(layer, Layer):
                self._discard(layer)
        self._idle, self._in_use = None, set()
        await asyncio.gather(*self._cleanups, return_exceptions=True)
        if "_folder" in vars(self):
            await asyncio.to_thread(remove_tree, self._folder)

    @cached_property
    def _folder(self) -> Path:
        folder = self._view.runtime.folder / "layers"
        (folder / "caches").mkdir(parents=True, exist_ok=True)
        renames.install(folder / "renames")
        return folder

    @cached_property
    def _caches(self) -> list[CacheLayer]:
        folders = [self._folder / "caches" / str(number) for number in range(len(self._roots))]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        return [CacheLayer(self._spec.workspace, *pair) for pair in zip(self._roots, folders, strict=True)]

    def _check_workspace(self) -> None:
        self._backend.check_layers()
        if is_inside(self._spec.state_folder.resolve(), self._roots):
            raise NoLayer("The workspace holds agent-tui's data folder. Start in a project's folder.")
        if inner := [it for it in mount_points() if it not in self._roots and is_inside(it, self._roots)]:
            raise NoLayer(f"Another file system is mounted at {inner[0]}, and a layer would hide it.")

    def _update_caches(self, last: Layer | None) -> None:
        if last:
            self.keep_caches(last.folder, last.caches)
        for cache in self._caches:
            cache.drop_outdated()

    async def _fresh(self, runner: Runner, plan: MountPlan) -> Layer:
        """Takes the spare. It has looked nothing up yet, so it shows the files as they are now."""
        layer = None
        if self._timer:
            self._timer.cancel()
        if self._spare:
            with suppress(SandboxError, OSError):
                layer = await asyncio.shield(self._spare)
        if layer and not (layer.beside is runner and layer.runner.is_alive):
            self._discard(layer)
            layer = None
        self._spare = None
        layer = layer or await self._launch(runner, plan)
        self._timer = asyncio.get_running_loop().call_later(_SPARE_SECONDS, self._start_spare, runner, plan)
        return layer

    def _start_spare(self, runner: Runner, plan: MountPlan) -> asyncio.Task[Layer]:
        self._spare = self._spare or asyncio.create_task(self._launch(runner, plan))
        return self._spare

    async def _launch(self, beside: Runner, plan: MountPlan) -> Layer:
        """A hidden file may be removed during the start. Its mount point would pass for a change."""
        for _ in range(_STARTS):
            layer = await self._launch_once(beside, plan)
            if not self._has_new_mount_point(layer, plan):
                return layer
            self._discard(layer)
        raise SandboxError("Hidden files kept changing while the sandbox started. Run the command again.")

    def _has_new_mount_point(self, layer: Layer, plan: MountPlan) -> bool:
        return any(
            os.path.lexists(overlay.upper / mount.target.relative_to(overlay.target))
            for overlay in self._overlays(layer.folder)
            for mount in plan.mounts
            if overlay.target in mount.target.parents
        )

    async def _launch_once(self, beside: Runner, plan: MountPlan) -> Layer:
        if not beside.is_alive:
            raise SandboxError("The sandbox has died. Run the command again.")
        folder = await asyncio.to_thread(self._new_folder)
        mounts, layer_git = await asyncio.to_thread(self._mounts, plan, folder)
        try:
            connection = await self._backend.launch_on_layer(
                mounts,
                self._view.runtime,
                renames.command(self._view.python),
                self._overlays(folder),
                beside.connection,
            )
            preamble = f"{self._view.preamble()}\n{self._backend.preamble}"
            runner = await Runner.boot(connection, self._spec.workspace.root, preamble)
        except SandboxError as error:
            await asyncio.to_thread(remove_tree, folder)
            cause = str(error).removesuffix(" Run `agent-tui doctor`.")
            raise NoLayer(f"An overlay file system could not be mounted. {cause}") from error
        layer = Layer(folder, self._caches, self._backend, runner, beside)
        layer.git = layer_git
        if layer_git:
            await layer_git.sync()  # the first one after copying compares everything, so do it ahead
        return layer

    def _mounts(self, plan: MountPlan, folder: Path) -> tuple[list[Mount], LayerGit | None]:
        copy = self._spec.git.copy_at(folder / GIT_FOLDER) if self._spec.git else None
        mounts = with_private_git(plan, copy, self._backend.image is None) if copy else plan.mounts
        mounts = [*filter(self._is_wanted, mounts), Mount(self._folder / "renames", renames.FOLDER)]
        return self._view.with_shared_tmp(mounts), LayerGit(copy, self._git_configs) if copy else None

    def _is_wanted(self, mount: Mount) -> bool:
        if mount.target in self._roots:
            return True
        if mount.writable and is_inside(mount.source, self._roots):
            return False  # it would bypass the overlay
        # A mount point for a file that has gone would be made in the layer, as if by the command.
        return not is_inside(mount.target, self._roots) or os.path.lexists(mount.target)

    def _new_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for overlay in self._overlays(folder):
            overlay.work.mkdir()
            overlay.upper.mkdir()
            overlay.upper.chmod(overlay.target.stat().st_mode)
        return folder

    def _overlays(self, folder: Path) -> list[Overlay]:
        return [
            Overlay(it.root, it.folder, folder / upper_name(it), folder / f"work-{it.folder.name}")
            for it in self._caches
        ]

    def _discard(self, layer: Layer) -> None:
        task = asyncio.create_task(self._remove(layer))
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)

    async def _remove(self, layer: Layer) -> None:
        await layer.runner.close()
        await asyncio.to_thread(remove_tree, layer.folder)
        if os.path.lexists(layer.folder):
            with suppress(SandboxError, OSError):
                await asyncio.to_thread(self._backend.clear_work_folders, self._overlays(layer.folder))
            await asyncio.to_thread(remove_tree, layer.folder)


def _is_reusable(layer: Layer, beside: Runner, state: str) -> bool:
    is_recent = 0 <= time.time_ns() - layer.first_used < _REUSE_SECONDS * 1e9
    is_running = layer.runner.is_alive and not layer.is_halted
    return is_recent and is_running and layer.state == state and layer.beside is beside
