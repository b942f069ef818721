"""Converts the content blocks of an editor's prompt into a message."""

from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from agent_tui.core import attachments
from agent_tui.core.engine import Engine
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Image
from agent_tui.util.text import decode_for_model
from agent_tui_sandboxes.readers.images import image_type

from .tool_calls import fenced

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


class Message:
    """The text and attached files of one prompt."""

    def __init__(self, blocks: Sequence[Block], engine: Engine) -> None:
        self._engine = engine
        self._words = ""
        self._quoted: list[str] = []
        self.files: list[Path | Image] = []
        after_text = False
        for block in blocks:
            is_text = isinstance(block, schema.TextContentBlock)
            self._add(self._take(block), "\n" if is_text and after_text else " ")
            after_text = is_text

    @property
    def text(self) -> str:
        return "\n\n".join([self._words, *self._quoted])

    def _add(self, piece: str, gap: str) -> None:
        """Appends text, with `gap` before it if needed: editors split a sentence at each file mention."""
        is_touching = self._words[-1:].strip() and piece[:1].strip()
        self._words += gap + piece if is_touching else piece

    def _take(self, block: Block) -> str:
        """Attaches or quotes the block, and returns the text that takes its place."""
        match block:
            case schema.TextContentBlock():
                return block.text
            case schema.ImageContentBlock():
                self._attach_image(_decoded(block.data))
                return ""
            case schema.ResourceContentBlock():
                self._attach_linked(block.uri)
                return self._name(block.uri)
            case schema.EmbeddedResourceContentBlock():
                self._embed(block.resource)
                return self._name(block.resource.uri)
        raise UsageError("Audio is not supported. Type the message instead.")

    def _attach_image(self, data: bytes) -> None:
        media_type = image_type(data)
        if media_type is None:
            raise UsageError("That image is not a PNG, JPEG, GIF or WebP. Convert it to one of those.")
        self.files.append(Image(media_type, data))

    def _attach_linked(self, uri: str) -> None:
        """Attaches a linked file. A folder, a line range or an unsupported file is left to the tools."""
        path = _path_of(uri)
        if path and not urlsplit(uri).fragment and self._engine.can_attach(path):
            self.files.append(path)

    def _embed(self, resource: schema.TextResourceContents | schema.BlobResourceContents) -> None:
        """Quotes the editor's copy of a file, which may hold unsaved changes."""
        name, path = self._name(resource.uri), _path_of(resource.uri)
        if path and self._engine.is_hidden(path):
            rule = f"read({self._engine.workspace.display(path)})"
            raise UsageError(f"{name} is hidden from the model. To attach it, add the allow rule {rule}.")
        is_text = isinstance(resource, schema.TextResourceContents)
        data = resource.text.encode(errors="replace") if is_text else _decoded(resource.blob)
        if image_type(data):
            self._attach_image(data)
        elif len(data) > attachments.MAX_TEXT_BYTES or "\0" in decode_for_model(data):
            limit = attachments.MAX_TEXT_BYTES // 1000
            self._quoted.append(f"{name} is not quoted here, as it is binary or over {limit} kB.")
        else:
            self._quoted.append(f"{name}, from the editor:\n{fenced(decode_for_model(data))}")

    def _name(self, uri: str) -> str:
        path = _path_of(uri)
        if path is None:
            return uri
        lines = urlsplit(uri).fragment
        return self._engine.workspace.display(path) + (f"#{lines}" if lines else "")


def _path_of(uri: str) -> Path | None:
    try:
        parts = urlsplit(uri)
        is_local = parts.scheme == "file" and parts.netloc in ("", "localhost")
        return Path(unquote(parts.path)).resolve() if is_local else None
    except ValueError:
        return None


def _decoded(text: str) -> bytes:
    try:
        return b64decode(text)
    except ValueError as error:
        raise UsageError("An attachment is not valid base64. Attach it again.") from error
