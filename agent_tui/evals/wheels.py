"""Packs the installed agent-tui as a wheel, so that a benchmark's containers run this very version.

Harbor's interpreter imports this too, so it needs nothing but the standard library.
"""

import base64
import hashlib
import os
import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

WHEEL_VARIABLE = "AGENT_TUI_WHEEL"
_PACKAGES = ("agent_tui", "agent_tui_tools", "agent_tui_sandboxes", "agent_tui_sessions")
_TAG = "py3-none-any"


def build_wheel(folder: Path) -> Path:
    installed = distribution("agent-tui")
    stem = f"agent_tui-{installed.version}"
    members = dict(_package_files())
    for name in ("METADATA", "entry_points.txt"):
        members[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    about = f"Wheel-Version: 1.0\nGenerator: agent-tui\nRoot-Is-Purelib: true\nTag: {_TAG}\n"
    members[f"{stem}.dist-info/WHEEL"] = about.encode()
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(
        [*(_record_line(*member) for member in members.items()), f"{record},,\n"]
    ).encode()

    path = folder / f"{stem}-{_TAG}.whl"
    draft = path.with_suffix(f".{os.getpid()}")
    with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in members.items():
            wheel.writestr(name, content)
    return draft.replace(path)


def _package_files() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for path in sorted(root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path.relative_to(root.parent).as_posix(), path.read_bytes()


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"
