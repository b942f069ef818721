"""What `agent-tui doctor` says about the sandboxes."""

import asyncio
import tempfile
from pathlib import Path

from ..errors import SandboxError
from ..protocol import Command, SandboxSpec
from ..workspace import Workspace
from .bwrap import Bubblewrap
from .isolation.backend import Backend
from .isolation.sandbox import IsolatedSandbox
from .profiles import SandboxProfile

Finding = tuple[str, bool, str]


def check_sandboxes(workspace: Workspace, profile: SandboxProfile) -> list[Finding]:
    """Tries each sandbox, without pulling or building. A finding is (what, ok, detail or fix). Blocking."""
    with tempfile.TemporaryDirectory(prefix="agent-tui-doctor-") as folder:
        spec = SandboxSpec(workspace, Path(folder), profile.model_copy(update={"setup": None}))
        docker = _check_docker(spec)
        what, works, finding = _check_bwrap(spec)
    if not works and all(ok for _, ok, _ in docker):
        return [*docker, (what, True, f"not needed while Docker works. {finding}")]
    return [*docker, (what, works, finding)]


def _check_docker(spec: SandboxSpec) -> list[Finding]:
    from .docker.backend import Docker
    from .docker.engine import connect

    try:
        engine = connect()
    except SandboxError as error:
        return [("engine", False, str(error))]
    traits = ["native" if engine.is_native else "in a virtual machine"]
    traits += ["rootless"] if engine.has_option("rootless") else []
    found = ("engine", True, f"{engine.info.get('ServerVersion')} at {engine.address} ({', '.join(traits)})")
    try:
        backend = Docker(engine, spec)
        if backend.image and not engine.has_image(backend.image):
            return [found, ("image", True, f"{backend.image} will be pulled or built on first use")]
        if spec.profile.image != "devcontainer":
            asyncio.run(_try(spec, backend))
    except SandboxError as error:
        return [found, ("image", False, str(error))]
    finally:
        engine.api.close()
    return [found, ("image", True, f"{backend.image or 'host (your own toolchains)'}; {backend.limits}")]


def _check_bwrap(spec: SandboxSpec) -> Finding:
    try:
        backend = Bubblewrap(spec.workspace, spec.profile)
        asyncio.run(_try(spec, backend))
    except SandboxError as error:
        return ("bubblewrap", False, str(error))
    return ("bubblewrap", True, f"works; {backend.limits}")


async def _try(spec: SandboxSpec, backend: Backend) -> None:
    sandbox = IsolatedSandbox(spec, backend)
    output = bytearray()
    try:
        process = await sandbox.spawn(Command("true", spec.workspace.root, read_only=True), output.extend)
        if code := (await process.wait()).code:
            raise SandboxError(f"A trial command failed with exit {code}. {output.decode(errors='replace')}")
    finally:
        await sandbox.close()
