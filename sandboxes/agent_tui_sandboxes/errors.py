"""The package's errors. Each message is for the user or the model, and names the cause and the fix."""


class SandboxError(Exception):
    """A handle, a sandbox or a checkpoint could not do what was asked."""


class Denied(SandboxError):
    """The handle's capabilities do not cover what was asked."""


class SandboxUnavailable(SandboxError):
    """The sandbox cannot be started on this machine."""


class NoEngine(SandboxUnavailable):
    """No usable container engine answers."""


class NoBubblewrap(SandboxUnavailable):
    """bubblewrap is not installed, or cannot create a sandbox."""


class NoSandboxFound(SandboxUnavailable):
    """No sandbox was named, and neither Docker nor bubblewrap works."""

    def __init__(self, hints: str, needed_by: str = "Running commands unattended") -> None:
        super().__init__(
            f"{needed_by} needs a sandbox, and none was found. To get one:\n{hints}\n"
            "Or pass --sandbox local, which lets commands reach all your files and the network."
        )
        self.hints = hints
