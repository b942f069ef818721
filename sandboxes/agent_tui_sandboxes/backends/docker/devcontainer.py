"""Reads which image a repository's devcontainer uses, or how to build it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.util.encoding import decode
from agent_tui_sandboxes.util.jsonc import parse_jsonc

_PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json")
_MAX_BYTES = 256_000


@dataclass(frozen=True)
class Build:
    dockerfile: Path
    context: Path
    arguments: dict[str, str] = field(default_factory=dict)
    target: str | None = None


def read_devcontainer(root: Path) -> str | Build:
    """An image's name, or a build. Nothing else in the file is used: it could loosen the sandbox."""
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
