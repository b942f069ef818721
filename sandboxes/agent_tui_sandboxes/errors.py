"""Errors whose message is written for the reader, user or model: it names the cause and the fix."""


class SandboxError(Exception):
    """A handle, a sandbox or a checkpoint could not do what was asked."""


class Denied(SandboxError):
    """The handle's capabilities do not cover what was asked."""


class SandboxUnavailable(SandboxError):
    """The sandbox cannot be started on this machine."""


class NoEngine(SandboxUnavailable):
    """No container engine that we can use answers."""
