"""Assembles what commands see inside a sandbox: its mounts and environment variables."""

import os
import re
import shutil
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from agent_tui_sandboxes.checkpoints.tracking import tracker
from agent_tui_sandboxes.checkpoints.tracking.write_log import WriteLog
from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.git.preferences import git_preferences
from agent_tui_sandboxes.project.environment import UV_WRAPPER, ProjectEnvironment
from agent_tui_sandboxes.project.summary import summarise
from agent_tui_sandboxes.protocol import SandboxSpec
from agent_tui_sandboxes.secrets.detection import is_secret_path
from agent_tui_sandboxes.shell.environment import exports, locale_variables, profile_variables

from .backend import Backend
from .dependencies import IMAGE_PREAMBLE, Dependencies
from .mounts import Mount, MountPlan, plan_mounts, profile_mounts
from .paths import HOME, TMP, is_inside, outermost, system_folders, system_settings
from .runtime_folder import CA_FILE, CA_PREAMBLE, IGNORE_FILE, RuntimeFolder
from .toolchains import Toolchains, find_toolchains, places_of

_UV = Path("/sandbox/bin/uv")
_IMAGE_FOLDERS = [Path(it) for it in ("/usr", "/lib", "/opt", "/go")]


class SandboxView:
    """Prepares the mounts and variables for the instances of an isolated sandbox."""

    def __init__(self, spec: SandboxSpec, backend: Backend) -> None:
        """Blocking."""
        self._spec = spec
        self._backend = backend
        self._lock = threading.Lock()
        image = backend.image
        self.dependencies = Dependencies(spec.workspace.root, spec.state_folder, image) if image else None
        self._project = ProjectEnvironment(spec.workspace, spec.profile.find_environments and not image)
        self._kept: Path | None = None  # the environment that Poetry or conda keeps for the project
        self._toolchains = (
            Toolchains([], {}, None)
            if image
            else find_toolchains(spec.workspace, spec.profile.find_environments)
        )

    @cached_property
    def runtime(self) -> RuntimeFolder:
        git = git_preferences(self._spec.workspace)
        spec, backend = self._spec, self._backend
        return RuntimeFolder(spec.state_folder, backend.user, git, backend.clear_stale, spec.network)

    @property
    def python(self) -> str | None:
        return self._toolchains.python

    def plan(self, read_only: bool, is_early: bool = False) -> MountPlan:
        """All the mounts for a writable or a read-only instance. Blocking.

        `is_early`: it stands in for the writable one, and so has the same $HOME.
        """
        try:
            with self._lock:
                volumes = self.dependencies.volumes() if self.dependencies else []
                system = [] if self._backend.image else list(map(Mount.in_place, system_folders()))
                self._follow_project()
                places = self._toolchains.places
                plan = plan_mounts(self._hiding_spec(), self.runtime, places, volumes, read_only, system)
                plan = replace(plan, toolchains=frozenset(places))
                fixed = [*self._fixed_mounts(read_only and not is_early), self._ignore_file(plan.secrets)]
                by_target = {mount.target: mount for mount in (*fixed, *plan.mounts)}
        except OSError as error:
            raise SandboxUnavailable(f"The sandbox's folders could not be prepared: {error}") from error
        return replace(plan, mounts=sorted(by_target.values(), key=lambda mount: mount.target.parts))

    def tracker_mounts(self, writes: WriteLog) -> list[Mount]:
        """Installs the write tracker, and returns the mounts for it and its log. Blocking."""
        folder = self.runtime.folder / "tracker"
        try:
            folder.mkdir(exist_ok=True)
            tracker.install(folder, self._spec.workspace.roots, writes)
            writes.touch()
        except OSError as error:
            raise SandboxUnavailable(f"The sandbox's folders could not be prepared: {error}") from error
        return [Mount(folder, tracker.FOLDER), Mount(writes.path, tracker.LOG, writable=True)]

    def with_shared_tmp(self, mounts: Sequence[Mount]) -> list[Mount]:
        """Adds a /tmp that lies on the host, and so is the same for several sandboxes. Blocking."""
        if any(it.target == TMP for it in mounts):
            return list(mounts)
        folder = self.runtime.folder / "tmp"
        with self._lock, suppress(OSError):  # the launch then says what is wrong
            folder.mkdir(exist_ok=True)
            sources = {it.target: it.source for it in mounts if TMP in it.target.parents}
            for target in outermost(sources):
                _make_mount_point(folder, target.relative_to(TMP), sources[target].is_dir())
        return [Mount(folder, TMP, writable=True), *mounts]

    def preamble(self) -> str:
        """Shell text that sets the sandbox's environment variables."""
        network = self._spec.network.variables if self._spec.network else {}
        # An image may lack the user's locale.
        locale = {"LANG": "C.UTF-8"} if self._backend.image else locale_variables()
        text = exports({"HOME": str(HOME), **locale, **self._toolchains.variables, **network})
        if self._backend.image:
            text += IMAGE_PREAMBLE
        # Where `pip install --user`, `cargo install` and `go install` put programs.
        text += 'export PATH="$PATH:$HOME/.local/bin:$HOME/.cargo/bin:$HOME/go/bin"\n'
        if CA_FILE in self.runtime.settings:
            text += CA_PREAMBLE
        text += self._project.preamble(self._kept)
        if self._wraps_uv():
            text += f'PATH={_UV.parent}:"$PATH"\n'
        return text + exports(profile_variables(self._spec.profile))

    def program_folders(self) -> list[Path]:
        """The project's folders on PATH. Blocking."""
        return self._project.program_folders(self._project.outside())

    def summary(self) -> list[str]:
        """Lines for the model about its toolchains and the project's environment. Blocking."""
        variables = self._toolchains.variables | profile_variables(self._spec.profile)
        path = None if self._backend.image else os.get_exec_path(variables)
        return summarise(self._project, self._project.outside(), path)

    def shows(self, path: Path) -> bool:
        """Whether a path lies in the sandbox's scratch folders, or in its system and toolchains."""
        system = _IMAGE_FOLDERS if self._backend.image else system_folders()
        return is_inside(path, (TMP, HOME, *system, *self._toolchains.places))

    def close(self) -> None:
        with self._lock:
            if runtime := vars(self).pop("runtime", None):
                runtime.remove()

    def _follow_project(self) -> None:
        """Adds the project's environment to the toolchains. The user may have made it since the start."""
        if self._backend.image or not self._spec.profile.find_environments:
            return
        self._kept = self._project.outside()
        environment = self._kept or self._project.inside()
        if environment and (self._kept or not self._shows_python_of(environment)):
            places = outermost([*self._toolchains.places, *places_of(environment, self._spec.workspace)])
            self._toolchains = replace(self._toolchains, places=places)

    def _shows_python_of(self, environment: Path) -> bool:
        python = Path(os.path.realpath(environment / "bin/python"))
        return is_inside(python, (*system_folders(), *self._toolchains.places))

    def _hiding_spec(self) -> SandboxSpec:
        """The spec, with the environments to hide among its private paths, unless the profile mounts them."""
        if not self._toolchains.hidden:
            return self._spec
        asked = [mount.source for mount in profile_mounts(self._spec)]
        hidden = [it for it in self._toolchains.hidden if not any(to.is_relative_to(it) for to in asked)]
        return replace(self._spec, private=[*self._spec.private, *hidden])

    def _wraps_uv(self) -> bool:
        return not self._backend.image and self._project.can_skip_uv_builds() and bool(shutil.which("uv"))

    def _uv_wrapper(self) -> Mount:
        script = self.runtime.file_with(UV_WRAPPER.read_text("utf-8"))
        script.chmod(0o755)
        return Mount(script, _UV)

    def _ignore_file(self, secrets: Collection[Path]) -> Mount:
        """A global gitignore that lists the hidden files.

        Otherwise `git add -A` would commit a placeholder, and a later checkout would overwrite the secret.
        """
        root = self._spec.workspace.root
        # By bare name where that is enough, since a command may create a repository in any folder.
        names = (
            path.name if is_secret_path(path.name) else f"/{path.relative_to(root)}"
            for path in sorted(secrets)
            if path.is_relative_to(root)
        )
        patterns = [re.sub(r"[^\w/.-]", r"\\\g<0>", name) for name in names if "\n" not in name]
        usual = os.fsdecode(self.runtime.settings[IGNORE_FILE].read_bytes())
        return Mount(self.runtime.file_with("\n".join([usual, *patterns, ""])), IGNORE_FILE)

    def _fixed_mounts(self, read_only: bool) -> list[Mount]:
        # HOME, with its package caches, outlives the sandbox. A read-only sandbox has a separate one, so that
        # it cannot leave a start-up file for the writable sandbox to run.
        home = self._spec.state_folder.resolve() / ("home-read-only" if read_only else "home")
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        system = [] if self._backend.image else [*system_folders(), *system_settings()]
        return [
            *map(Mount.in_place, system),
            *(Mount(source, target) for target, source in self.runtime.settings.items()),
            *([self._uv_wrapper()] if self._wraps_uv() else []),
            Mount(home, HOME, writable=True),
        ]


def _make_mount_point(top: Path, name: Path, is_folder: bool) -> None:
    """Makes it ourselves: Docker would make it as root, and a command may have put a link in its way."""
    for path in (top / step for step in (*reversed(name.parents), name)):
        if path.is_symlink():
            path.unlink()
        if is_folder or path != top / name:
            path.mkdir(exist_ok=True)
        else:
            path.touch()
