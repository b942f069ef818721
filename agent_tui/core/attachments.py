"""Files and images that come with a user's message."""

from dataclasses import dataclass
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.models.protocol import Image
from agent_tui.text import decode

from .workbench import Workbench

MAX_TEXT_BYTES = 256_000
MAX_IMAGE_BYTES = 3_750_000  # 5 MB once encoded, the lowest limit among the large providers
_SIGNATURES = {
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


@dataclass(frozen=True)
class Loaded:
    name: str
    media_type: str
    data: bytes


def load(source: Path | Image, bench: Workbench) -> Loaded:
    if isinstance(source, Image):
        return _checked_image(Loaded("pasted image", source.media_type, source.data))
    path = (bench.workspace.start / source.expanduser()).resolve()
    name = bench.workspace.display(path)
    if bench.secrets.is_hidden(path):
        raise UsageError(f"{name} is hidden from the model. To attach it, start with --allow 'read({name})'.")
    data = _read(path, name)
    if media_type := _image_type(data):
        return _checked_image(Loaded(name, media_type, data))
    if len(data) > MAX_TEXT_BYTES:
        raise UsageError(f"{name} is over {MAX_TEXT_BYTES // 1000} kB. Name it in your message instead.")
    text = decode(data)
    if "\0" in text:
        raise UsageError(
            f"{name} is neither text nor a PNG, JPEG, GIF or WebP image, so it cannot be attached."
        )
    return Loaded(name, "text/plain", bench.redactor.redact(text).encode(errors="replace"))


def _read(path: Path, name: str) -> bytes:
    try:
        if not path.is_file():
            raise UsageError(f"{name} cannot be attached: there is no such file. Check the path.")
        with path.open("rb") as stream:
            return stream.read(MAX_IMAGE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be attached: {error.strerror}.") from error


def _image_type(data: bytes) -> str | None:
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return next((media_type for start, media_type in _SIGNATURES.items() if data.startswith(start)), None)


def _checked_image(image: Loaded) -> Loaded:
    if len(image.data) > MAX_IMAGE_BYTES:
        raise UsageError(f"{image.name} is over {MAX_IMAGE_BYTES / 1e6} MB. Scale it down or crop it.")
    return image
