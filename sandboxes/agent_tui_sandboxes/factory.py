"""Chooses and opens a sandbox."""

from .errors import SandboxUnavailable
from .local import LocalSandbox
from .protocol import Sandbox, SandboxSpec


async def open_sandbox(kind: str | None, spec: SandboxSpec) -> Sandbox:
    if kind == "local":
        return LocalSandbox(spec)
    raise SandboxUnavailable("The docker and bwrap sandboxes are not built yet. Use --sandbox local.")
