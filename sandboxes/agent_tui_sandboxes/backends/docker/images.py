"""Chooses the sandbox's image, a devcontainer's included, and imports, pulls or builds it."""

import hashlib
import io
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from docker.errors import APIError, DockerException, NotFound
from docker.utils.build import create_archive, exclude_paths

from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.protocol import SandboxSpec
from agent_tui_sandboxes.util.encoding import decode
from agent_tui_sandboxes.util.jsonc import parse_jsonc

from ..isolation.paths import is_inside, system_links
from .engine import Engine, engine_errors

_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json")
_MAX_BYTES = 256_000
# The full variants: they have git, a C compiler, and an interpreter for the network relay.
_STOCK = {
    "Cargo.toml": "rust:1-bookworm",
    "go.mod": "golang:1-bookworm",
    "pyproject.toml": "python:3.13-bookworm",
    "requirements.txt": "python:3.13-bookworm",
    "setup.py": "python:3.13-bookworm",
    "Gemfile": "ruby:3-bookworm",
    "pom.xml": "maven:3-eclipse-temurin-21",
    "build.gradle": "gradle:jdk21",
    "build.gradle.kts": "gradle:jdk21",
    "package.json": "node:22-bookworm",
}
_GENERAL = _STOCK["pyproject.toml"]
_PACKED_DOCKERFILE = ".agent-tui.Dockerfile"


@dataclass(frozen=True)
class Build:
    """How to build a devcontainer's image."""

    dockerfile: Path
    context: Path
    arguments: dict[str, str] = field(default_factory=dict)
    target: str | None = None


def read_devcontainer(root: Path) -> str | Build:
    """The devcontainer's image name or build.

    Its other settings are ignored: they could weaken the sandbox.
    """
    file = next((path for place in _PLACES for path in sorted(root.glob(place)) if path.is_file()), None)
    if file is None:
        raise SandboxUnavailable(f"There is no {_PLACES[0]} in {root}. Add one, or choose another --image.")
    try:
        return _interpret(_read(file), file.parent, root)
    except (OSError, ValueError) as error:
        raise SandboxUnavailable(f"{file} cannot be used: {error}") from None
    except (TypeError, AttributeError):
        raise SandboxUnavailable(f"{file} cannot be used: `image` or `build` has the wrong form.") from None


def _read(file: Path) -> Any:
    if file.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is over {_MAX_BYTES // 1000} kB.")
    return parse_jsonc(decode(file.read_bytes())[0])


def _interpret(settings: Any, folder: Path, root: Path) -> str | Build:
    build = settings.get("build", {})
    dockerfile = build.get("dockerfile") or settings.get("dockerFile")
    if not dockerfile:
        if image := settings.get("image", "").strip():
            return str(image)
        raise ValueError("it names no `image` or `build.dockerfile`. Compose files are not supported.")
    context = build.get("context") or settings.get("context") or "."
    paths = [(folder / name).resolve() for name in (dockerfile, context)]
    for path in paths:
        if not path.is_relative_to(root) or not path.exists():
            raise ValueError(f"{path} must exist, and lie inside the workspace.")
    arguments = {name: str(value) for name, value in build.get("args", {}).items()}
    return Build(paths[0], paths[1], arguments, build.get("target"))


class Image(Protocol):
    """A container image that the engine may first have to import, pull or build."""

    name: str

    def obtain(self) -> Iterator[str]:
        """Imports, pulls or builds the image if needed, and yields progress messages. Blocking."""


def choose_image(engine: Engine, spec: SandboxSpec) -> Image:
    """The image for a profile. Raises `SandboxUnavailable` if it is plainly unobtainable. Blocking."""
    root = spec.workspace.root
    name = spec.profile.image or ("host" if engine.is_native else stock_image(root))
    if name == "host":
        return HostImage(engine)
    source = read_devcontainer(root) if name == "devcontainer" else name
    return BuiltImage(engine, source, spec) if isinstance(source, Build) else PulledImage(engine, source)


def stock_image(root: Path) -> str:
    return next((image for marker, image in _STOCK.items() if (root / marker).is_file()), _GENERAL)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class HostImage:
    """An image that holds only the host's top-level links, such as /bin.

    The host's folders are mounted in.
    """

    def __init__(self, engine: Engine) -> None:
        if not engine.is_native:
            raise SandboxUnavailable(
                "--image host needs a Docker engine that runs directly on this Linux machine, and this one "
                "runs in a virtual machine. Leave --image out to get a stock image, or name one."
            )
        self._engine = engine
        self._links = system_links()
        # Podman drops the tag of an import, and takes a name without a registry for Docker Hub's.
        self.name = f"localhost/agent-tui-host-{_digest(repr(self._links))}"

    def obtain(self) -> Iterator[str]:
        if self._engine.has_image(self.name):
            return
        yield "Creating the sandbox's empty image"
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w") as archive:
            for name, target in self._links.items():
                link = tarfile.TarInfo(name)
                link.type = tarfile.SYMTYPE
                link.linkname = target
                archive.addfile(link)
        with engine_errors("create an empty image"):
            self._engine.api.import_image_from_data(content.getvalue(), self.name)


class PulledImage:
    """An image from a registry."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self.name = name
        if not engine.has_image(name):
            self._check_registry()

    def obtain(self) -> Iterator[str]:
        if self._engine.has_image(self.name):
            return
        yield f"Pulling {self.name}"
        layers: dict[str, tuple[int, int]] = {}
        action = f"pull {self.name}"
        with engine_errors(action):
            for event in _checked(self._engine.api.pull(self.name, stream=True, decode=True), action):
                detail = event.get("progressDetail") or {}
                if event.get("status") == "Downloading" and detail.get("total"):
                    layers[event["id"]] = (detail.get("current", 0), detail["total"])
                    done, total = (sum(sizes) / 1e6 for sizes in zip(*layers.values(), strict=True))
                    yield f"Pulling {self.name}: {done:.0f} of {total:.0f} MB"
                elif event.get("status") == "Extracting":
                    yield f"Unpacking {self.name}"

    def _check_registry(self) -> None:
        try:
            self._engine.api.inspect_distribution(self.name)  # type: ignore[no-untyped-call]
        except (DockerException, OSError) as error:
            # Podman has no such call. There, only the pull can tell.
            if isinstance(error, NotFound) and "manifest" not in str(error):
                return
            reason = error.explanation if isinstance(error, APIError) else error
            raise SandboxUnavailable(
                f"Docker does not have the image {self.name} and cannot pull it ({reason}). "
                "Check the name, the network and `docker login`, or choose another with --image."
            ) from error


class BuiltImage:
    """An image built from a devcontainer's Dockerfile."""

    def __init__(self, engine: Engine, build: Build, spec: SandboxSpec) -> None:
        self._engine = engine
        self._build = build
        self._spec = spec
        self.name = f"agent-tui-devcontainer:{_digest(str(build.dockerfile))}"

    def obtain(self) -> Iterator[str]:
        """Builds the image every time, relying on the engine's cache when nothing has changed."""
        yield "Building the devcontainer"
        action = f"build {self._build.dockerfile}"
        with engine_errors(action), self._pack_context() as context:
            events = self._engine.api.build(
                fileobj=context,
                custom_context=True,
                dockerfile=_PACKED_DOCKERFILE,
                tag=self.name,
                buildargs=self._build.arguments,
                target=self._build.target,
                forcerm=True,
                decode=True,
            )
            for event in _checked(events, action):
                if line := event.get("stream", "").strip():
                    yield f"Building the devcontainer: {line.splitlines()[-1][:100]}"

    def _pack_context(self) -> Any:
        """Archives the build context without secret files, which `COPY . .` would put in the sandbox."""
        folder = self._build.context
        ignore_file = folder / ".dockerignore"
        lines = ignore_file.read_text(errors="replace").splitlines() if ignore_file.is_file() else []
        patterns = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
        hidden = [*self._spec.find_hidden([folder]), *(path.resolve() for path in self._spec.private)]
        hidden = [path for path in hidden if path.is_relative_to(folder)]
        names = [
            name for name in exclude_paths(str(folder), patterns) if not is_inside(folder / name, hidden)
        ]
        dockerfile = (
            _PACKED_DOCKERFILE,
            self._build.dockerfile.read_text(encoding="utf-8-sig", errors="replace"),
        )
        return create_archive(str(folder), sorted(names), extra_files=[dockerfile])


def _checked(events: Iterable[dict[str, Any]], action: str) -> Iterator[dict[str, Any]]:
    """Passes on a pull's or build's events, and raises on an error. The HTTP status does not show one."""
    for event in events:
        if "error" in event:
            raise SandboxUnavailable(f"Docker could not {action}: {event['error']}")
        yield event
