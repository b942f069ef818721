"""Files and images that come with a user's message or a tool's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.models.protocol import Image
from agent_tui.util.text import decode_for_model
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.lookalikes import find_path
from agent_tui_sandboxes.readers.images import MAX_IMAGE_BYTES, image_type, why_not_shown
from agent_tui_sessions.events import ToolFinished
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import Attachment
from agent_tui_tools.base import Picture

from .tool_environment import ToolEnvironment

MAX_TEXT_BYTES = 256_000
MAX_RESULT_IMAGES = 8


@dataclass(frozen=True)
class LoadedFile:
    """An attachment's content, checked and redacted."""

    name: str
    media_type: str
    data: bytes


def load(source: Path | Image, tool_env: ToolEnvironment) -> LoadedFile:
    """Reads an attachment.

    Raises UsageError if it is missing, secret, too large or of an unsupported type.
    """
    if isinstance(source, Image):
        return _checked_image(LoadedFile("pasted image", source.media_type, source.data))
    try:
        path = find_path(tool_env.workspace.start / source.expanduser()).resolve()
    except SandboxError as error:
        raise UsageError(str(error)) from error
    name = tool_env.workspace.display(path)
    if tool_env.secrets.is_hidden(path):
        raise UsageError(f"{name} is hidden from the model. To attach it, start with --allow 'read({name})'.")
    data = _read(path, name)
    if media_type := image_type(data):
        return _checked_image(LoadedFile(name, media_type, data))
    if len(data) > MAX_TEXT_BYTES:
        raise UsageError(f"{name} is over {MAX_TEXT_BYTES // 1000} kB. Name it in your message instead.")
    text = decode_for_model(data)
    if "\0" in text:
        raise UsageError(
            f"{name} is neither text nor a PNG, JPEG, GIF or WebP image, so it cannot be attached."
        )
    return LoadedFile(name, "text/plain", tool_env.redactor.redact(text).encode(errors="replace"))


def _read(path: Path, name: str) -> bytes:
    try:
        if not path.is_file():
            raise UsageError(f"{name} cannot be attached: there is no such file. Check the path.")
        with path.open("rb") as stream:
            return stream.read(MAX_IMAGE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be attached: {error.strerror}.") from error


def _checked_image(image: LoadedFile) -> LoadedFile:
    if len(image.data) > MAX_IMAGE_BYTES:
        raise UsageError(f"{image.name} is over {MAX_IMAGE_BYTES / 1e6} MB. Scale it down or crop it.")
    return image


def with_images(result: ToolFinished, pictures: Sequence[Picture], journal: Journal) -> ToolFinished:
    """Attaches a tool's images to its result, except invalid ones, which would fail every later request."""
    lines = [result.text]
    kept = []
    for picture in pictures[:MAX_RESULT_IMAGES]:
        if problem := why_not_shown(picture.data):
            lines.append(f"[Not shown: {picture.name} {problem}]")
        else:
            blob = journal.put_blob(picture.data)
            kept.append(Attachment(name=picture.name, media_type=image_type(picture.data) or "", blob=blob))
    if len(pictures) > MAX_RESULT_IMAGES:
        lines.append(f"[Only the first {MAX_RESULT_IMAGES} of {len(pictures)} images are shown.]")
    return result.model_copy(update={"text": "\n".join(lines), "attachments": kept})
