"""Chooses and opens a sandbox."""

import asyncio

from .bwrap import Bubblewrap
from .errors import NoEngine, SandboxUnavailable
from .isolation.sandbox import IsolatedSandbox
from .local import LocalSandbox
from .protocol import Sandbox, SandboxSpec


async def open_sandbox(kind: str | None, spec: SandboxSpec) -> Sandbox:
    """Makes quick checks only: nothing runs before `start`. None means Docker, or else bubblewrap."""
    if kind == "local":
        return LocalSandbox(spec)
    if kind == "bwrap":
        return await asyncio.to_thread(_open_bwrap, spec)
    if kind not in (None, "docker"):
        raise SandboxUnavailable(f"There is no sandbox called {kind}. Choose docker, bwrap or local.")
    try:
        return await asyncio.to_thread(_open_docker, spec)
    except NoEngine as no_engine:
        if kind:
            raise
        return await _fall_back(spec, no_engine)


async def _fall_back(spec: SandboxSpec, no_engine: NoEngine) -> Sandbox:
    try:
        sandbox = await asyncio.to_thread(_open_bwrap, spec)
    except SandboxUnavailable as no_bwrap:
        raise SandboxUnavailable(
            f"There is no sandbox to run commands in.\n- {no_engine}\n- {no_bwrap}\n"
            "Mend either, or run commands unsandboxed with --sandbox local."
        ) from None
    spec.on_notice("No Docker engine answers, so commands run in a bubblewrap sandbox (--sandbox bwrap).")
    return sandbox


def _open_docker(spec: SandboxSpec) -> Sandbox:
    # The Docker SDK is slow to load.
    from .containers.backend import Docker
    from .containers.engine import connect

    engine = connect()
    try:
        return IsolatedSandbox(spec, Docker(engine, spec))
    except SandboxUnavailable:
        engine.api.close()
        raise


def _open_bwrap(spec: SandboxSpec) -> Sandbox:
    return IsolatedSandbox(spec, Bubblewrap(spec.workspace, spec.profile))
