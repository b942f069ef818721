"""Reads images from the clipboard, or from paths dropped on the terminal."""

import base64
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlparse

from agent_tui.errors import UsageError
from agent_tui.models.protocol import Image
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.lookalikes import find_path
from agent_tui_sandboxes.readers.images import MAX_IMAGE_BYTES, image_type

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms; $image = [Windows.Forms.Clipboard]::GetImage(); "
    "if ($image) { $stream = New-Object IO.MemoryStream; "
    "$image.Save($stream, [Drawing.Imaging.ImageFormat]::Png); [Convert]::ToBase64String($stream.ToArray()) }"
)
Reader = tuple[list[str], Callable[[bytes], bytes]]  # a command, and how to decode what it prints


def from_clipboard() -> Image:
    """The clipboard's image. Raises UsageError if none can be read. Blocking."""
    readers = [reader for reader in _readers() if shutil.which(reader[0][0])]
    if not readers:
        raise UsageError(
            "No clipboard can be read here. On a desktop, install wl-clipboard or xclip; "
            "over SSH, attach the image with @path."
        )
    for command, decode in readers:
        try:
            printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
            if image := _as_image(decode(printed.stdout)):
                return image
        except (OSError, ValueError, subprocess.TimeoutExpired):
            continue
    raise UsageError("The clipboard holds no image. Paste text with your terminal's own paste key.")


def from_dropped_paths(paste: str) -> list[Image]:
    """The images that a paste names, if it holds nothing but their paths."""
    text = paste.strip()
    if len(text) > 8_000 or not text.rstrip("'\"").lower().endswith(_SUFFIXES):
        return []
    for words in (text.splitlines(), _shell_words(text)):
        images = [_read(_as_path(word)) for word in words]
        if images and all(images):
            return [image for image in images if image]
    return []


def _readers() -> list[Reader]:
    readers: list[Reader] = []
    if sys.platform == "darwin":
        readers.append((["osascript", "-e", "the clipboard as «class PNGf»"], _from_applescript))
    if os.environ.get("WAYLAND_DISPLAY"):
        readers.append((["wl-paste", "--no-newline", "--type", "image/png"], bytes))
    if os.environ.get("DISPLAY"):
        readers.append((["xclip", "-selection", "clipboard", "-target", "image/png", "-out"], bytes))
    if os.environ.get("WSL_DISTRO_NAME"):
        readers.append((["powershell.exe", "-NoProfile", "-STA", "-Command", _POWERSHELL], base64.b64decode))
    return readers


def _from_applescript(printed: bytes) -> bytes:
    match = re.search(rb"PNGf([0-9A-Fa-f]+)", printed)
    return bytes.fromhex(match[1].decode()) if match else b""


def _shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _as_path(word: str) -> Path:
    if word.startswith("file://"):
        return Path(unquote(urlparse(word).path))
    if windows := re.fullmatch(r'"?([A-Za-z]):\\(.+?)"?', word):
        return Path("/mnt", windows[1].lower(), windows[2].replace("\\", "/"))  # where WSL puts drives
    return Path(os.path.expanduser(word))


def _read(path: Path) -> Image | None:
    try:
        if not (path.is_absolute() and os.path.isfile(found := find_path(path))):
            return None
        with found.open("rb") as file:
            return _as_image(file.read(MAX_IMAGE_BYTES + 1))
    except (OSError, SandboxError):
        return None


def _as_image(data: bytes) -> Image | None:
    media_type = image_type(data)
    if media_type and len(data) > MAX_IMAGE_BYTES:
        raise UsageError(f"The image is over {MAX_IMAGE_BYTES / 1e6} MB. Crop or shrink it.")
    return Image(media_type, data) if media_type else None
