"""A message that is being written."""

import base64
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from agent_tui.models.protocol import Image
from agent_tui.util.text import plain

FOLD_LINES = 10
FOLD_CHARACTERS = 2_000
MAX_PASTE = 1_000_000
LABEL = re.compile(r"\[(?:Pasted #\d+: [\d,]+ (?:lines|characters)|Image #\d+)\]")


def clean(text: str) -> str:
    """Normalises pasted line breaks, and spells out control characters."""
    return plain(text.replace("\r\n", "\n").replace("\r", "\n"))


@dataclass
class Draft:
    """The prompt's text, and the long pastes and images that labels in it stand for."""

    text: str = ""
    pastes: dict[str, str] = field(default_factory=dict)
    images: dict[str, Image] = field(default_factory=dict)

    def fold(self, paste: str) -> str:
        """What to put in the text for this paste: itself, or a label if it is long."""
        lines = paste.rstrip("\n").count("\n") + 1
        if lines <= FOLD_LINES and len(paste) <= FOLD_CHARACTERS:
            return paste
        size = f"{lines:,} lines" if lines > FOLD_LINES else f"{len(paste):,} characters"
        label = f"[Pasted #{len(self.pastes) + 1}: {size}]"
        self.pastes[label] = paste
        return label

    def attach(self, image: Image) -> str:
        label = f"[Image #{len(self.images) + 1}]"
        self.images[label] = image
        return label

    @property
    def expanded(self) -> str:
        return LABEL.sub(lambda match: self.pastes.get(match[0], match[0]), self.text)

    @property
    def attached(self) -> list[Image]:
        """The images whose labels are still in the text."""
        return [image for label, image in self.images.items() if label in self.text]

    def copy(self) -> "Draft":
        return Draft(self.text, dict(self.pastes), dict(self.images))

    @classmethod
    def joined(cls, drafts: Iterable["Draft"]) -> "Draft":
        """Joins drafts with line breaks, and renumbers their pastes and images."""
        whole = cls()
        whole.text = "\n".join(whole._take_in(draft) for draft in drafts if draft.text)
        return whole

    def _take_in(self, other: "Draft") -> str:
        """Copies the other draft's pastes and images here, and returns its text with the new labels."""
        labels = {label: self.fold(paste) for label, paste in other.pastes.items() if label in other.text}
        labels |= {label: self.attach(image) for label, image in other.images.items() if label in other.text}
        return LABEL.sub(lambda match: labels.get(match[0], match[0]), other.text)

    def to_record(self, redact: Callable[[str], str]) -> dict[str, Any]:
        """The draft as JSON data. Deleted pastes stay as blanks, so that their numbers are not reused."""
        pastes = {label: redact(paste) if label in self.text else "" for label, paste in self.pastes.items()}
        images = {
            label: [image.media_type, base64.b64encode(image.data if label in self.text else b"").decode()]
            for label, image in self.images.items()
        }
        return {"text": redact(self.text), "pastes": pastes, "images": images}

    @classmethod
    def from_record(cls, record: Any) -> "Draft | None":
        """The inverse of `to_record`. None if the record is damaged."""
        try:
            pastes = {label: clean(paste) for label, paste in record["pastes"].items()}
            images = {
                label: Image(media_type, base64.b64decode(data))
                for label, (media_type, data) in record["images"].items()
            }
            return cls(clean(record["text"]), pastes, images)
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
