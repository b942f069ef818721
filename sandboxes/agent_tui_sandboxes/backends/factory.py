"""Chooses and opens a sandbox."""

import asyncio
import sys

from ..errors import NoBubblewrap, NoEngine, NoSandboxFound, SandboxUnavailable
from ..protocol import Sandbox, SandboxSpec
from ..util import entry_points
from ..workspace import Workspace
from .bwrap import Bubblewrap
from .isolation.sandbox import IsolatedSandbox
from .local import LocalSandbox
from .profiles import SandboxProfile


async def open_sandbox(kind: str | None, spec: SandboxSpec) -> Sandbox:
    """Opens a sandbox by kind; None tries Docker, then bubblewrap. Nothing runs in it before `start`."""
    if kind == "local":
        return LocalSandbox(spec)
    if kind == "bwrap":
        return await asyncio.to_thread(_open_bwrap, spec)
    if kind is not None and kind != "docker":
        return await asyncio.to_thread(_open_plugin, kind, spec)
    try:
        return await asyncio.to_thread(_open_docker, spec)
    except NoEngine as no_engine:
        if kind:
            raise
        return await _fall_back(spec, no_engine)


def hints_if_no_sandbox(workspace: Workspace) -> str | None:
    """How to get a sandbox, or None if Docker or bubblewrap is there. Blocking."""
    from .docker.engine import connect

    try:
        connect().api.close()
    except NoEngine as no_engine:
        try:
            Bubblewrap(workspace, SandboxProfile())
        except NoBubblewrap as no_bwrap:
            return _hints(no_engine, no_bwrap)
    return None


def _hints(no_engine: NoEngine, no_bwrap: NoBubblewrap) -> str:
    problems = [no_bwrap, no_engine] if sys.platform == "linux" else [no_engine]
    return "\n".join(f"- {problem}" for problem in problems)


async def _fall_back(spec: SandboxSpec, no_engine: NoEngine) -> Sandbox:
    try:
        sandbox = await asyncio.to_thread(_open_bwrap, spec)
    except NoBubblewrap as no_bwrap:
        raise NoSandboxFound(_hints(no_engine, no_bwrap)) from None
    except SandboxUnavailable as unfit:
        raise SandboxUnavailable(f"{no_engine}\n{unfit}") from None
    spec.on_notice("No Docker engine answers, so commands run in a bubblewrap sandbox (--sandbox bwrap).")
    return sandbox


def _open_docker(spec: SandboxSpec) -> Sandbox:
    # The Docker SDK is slow to load.
    from .docker.backend import Docker
    from .docker.engine import connect

    engine = connect()
    try:
        return IsolatedSandbox(spec, Docker(engine, spec))
    except SandboxUnavailable:
        engine.api.close()
        raise


def _open_plugin(name: str, spec: SandboxSpec) -> Sandbox:
    points = entry_points.registered(entry_points.SANDBOXES)
    if name not in points:
        choices = ", ".join([*points, "docker", "bwrap"])
        raise SandboxUnavailable(f"There is no sandbox called {name}. Choose {choices} or local.")
    try:
        sandbox: Sandbox = points[name].load()(spec)
        # The rules let more run unasked in a sandbox, and a resumed session finds it by its kind.
        if not sandbox.isolated or sandbox.kind != name:
            raise TypeError(f"its sandbox must be `isolated`, and its `kind` must be {name!r}")
    except SandboxUnavailable:
        raise
    except entry_points.PLUGIN_FAULTS as error:
        problem = entry_points.explain(points[name], error)
        raise SandboxUnavailable(f"{problem}. Mend it, or choose another with --sandbox.") from error
    return sandbox


def _open_bwrap(spec: SandboxSpec) -> Sandbox:
    return IsolatedSandbox(spec, Bubblewrap(spec.workspace, spec.profile, spec.on_notice))
