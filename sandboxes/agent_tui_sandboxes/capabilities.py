"""What a file or shell handle may read, write, run and reach."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .needs import Need
from .workspace import Workspace, is_within


@dataclass(frozen=True)
class Capabilities:
    """A handle's permissions. Every method that derives a new set can only narrow it."""

    root: Path  # what relative paths start from
    read: tuple[Path, ...] = ()  # files, or folders with all that is under them
    write: tuple[Path, ...] = ()
    exec: bool = False  # commands in the sandbox
    network: tuple[str, ...] = ()  # HOST, *.DOMAIN or *; the rules still judge each connection
    host: bool = False  # commands outside the sandbox

    @classmethod
    def for_workspace(cls, workspace: Workspace) -> "Capabilities":
        return cls(workspace.root, workspace.roots, workspace.roots, exec=True, network=("*",), host=True)

    def narrow(
        self,
        *,
        read: Iterable[Path | str] | None = None,
        write: Iterable[Path | str] | None = None,
        exec: bool = True,
        network: Iterable[str] | None = None,
        host: bool = True,
    ) -> "Capabilities":
        """Keeps only the permissions that are also given here. An omitted argument limits nothing."""
        return replace(
            self,
            read=self.read if read is None else self._shared_paths(self.read, read),
            write=self.write if write is None else self._shared_paths(self.write, write),
            exec=self.exec and exec,
            network=self.network if network is None else _shared_hosts(self.network, network),
            host=self.host and host,
        )

    def within(self, other: "Capabilities") -> "Capabilities":
        return self.narrow(
            read=other.read, write=other.write, exec=other.exec, network=other.network, host=other.host
        )

    def read_only(self) -> "Capabilities":
        # No mount can stop a command on the host from writing.
        return self.narrow(write=(), host=False)

    def for_needs(self, needs: Sequence[Need]) -> "Capabilities":
        """Narrows to the permissions that a prepared tool call declared."""

        def targets(*kinds: str) -> list[str]:
            return [need.target for need in needs if need.kind in kinds]

        # A command's text does not show what it will touch, so only the sandbox confines it.
        if targets("shell", "host", "confirm"):
            return self.narrow(host=bool(targets("host")))
        return self.narrow(
            read=targets("read", "write"),
            write=targets("write"),
            exec=False,
            network=[target.rpartition(":")[0] for target in targets("net")],
            host=False,
        )

    def reads(self, path: Path) -> bool:
        return _is_under(path, self.read)

    def writes(self, path: Path) -> bool:
        return _is_under(path, self.write)

    def reaches(self, host: str) -> bool:
        return _is_covered(host.lower(), self.network)

    def _shared_paths(self, held: Sequence[Path], asked: Iterable[Path | str]) -> tuple[Path, ...]:
        if asked == held:  # as for most steps; comparing paths with each other is slow
            return tuple(held)
        wanted = [self.root / path for path in asked]
        inside = [path for path in wanted if _is_under(path, held)]
        around = [path for path in held if _is_under(path, wanted)]
        return tuple(dict.fromkeys(inside + around))


def _is_under(path: Path, scopes: Sequence[Path]) -> bool:
    return ".." not in path.parts and any(is_within(path, scope) for scope in scopes)


def _is_covered(host: str, scopes: Sequence[str]) -> bool:
    return any(
        scope in ("*", host) or (scope.startswith("*.") and host.endswith(scope[1:])) for scope in scopes
    )


def _shared_hosts(held: Sequence[str], asked: Iterable[str]) -> tuple[str, ...]:
    wanted = [host.lower() for host in asked]
    inside = [host for host in wanted if _is_covered(host, held)]
    around = [host for host in held if _is_covered(host, wanted)]
    return tuple(dict.fromkeys(inside + around))
