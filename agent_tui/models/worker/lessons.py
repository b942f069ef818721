"""Remembers what a provider has refused, so that the next attempt does without it."""

import re
from dataclasses import replace

from agent_tui.models.protocol import Message, ModelError, Request

from .target import Target

_NO_TOOLS = re.compile(
    r"not support (tools|tool use|tool.call|function.call)|support tool use|tools param requires"
    r"|(tools?|function)( use| calling| calls)?`? (is |are )?not supported|enable-auto-tool-choice",
    re.IGNORECASE,
)
_NO_VISION = re.compile(
    r"not support (image|vision|multimodal)|support image input|image(s| input)? (is |are )?not supported"
    r"|image_url is only supported|unknown variant .image_url|not a multimodal model|required for image input"
    r"|could not process image|image.{0,20} exceeds?|(invalid|unsupported) image",
    re.IGNORECASE,
)
_NO_EFFORT = re.compile(r"not support thinking|reasoning.(effort|summar)|effort parameter", re.IGNORECASE)
_BAD_SIGNATURE = re.compile(
    r"invalid .?signature.? in .?thinking|thinking.? blocks .*cannot be modified|encrypted.content"
    r"|(invalid|corrupted) thought.signature",
    re.IGNORECASE,
)


class Lessons:
    def __init__(self) -> None:
        self._without_effort: set[tuple[str, str | None, str | None]] = set()
        self._refused_images: set[tuple[str, int]] = set()
        self._refused_signatures: set[int] = set()

    def apply(self, request: Request) -> tuple[Request, Target]:
        target = Target.of(request)
        if (request.model, request.api_base, request.effort) in self._without_effort:
            request = replace(request, effort=None)
        messages = [
            self._acceptable(it, target) if it.images or self._refused_signatures else it
            for it in request.messages
        ]
        return replace(request, messages=messages), target

    def learn(self, request: Request, target: Target, error: ModelError) -> ModelError:
        """Takes what `apply` returned. A refusal that can be avoided becomes a fault that is retried."""
        said = str(error)
        images = {(request.model, hash(image.data)) for it in request.messages for image in it.images}
        signatures = {_signature(message) for message in request.messages if message.opaque}
        if error.kind not in ("request", "server"):
            return error
        if request.tools and _NO_TOOLS.search(said):
            return ModelError("no_tools", said)
        if images and _NO_VISION.search(said):
            self._refused_images |= images
            remedy = "The images will be left out."
        elif request.effort and _NO_EFFORT.search(said):
            self._without_effort.add((request.model, request.api_base, request.effort))
            remedy = "The effort will be left out."
        elif signatures and _BAD_SIGNATURE.search(said):
            self._refused_signatures |= signatures
            remedy = "Its earlier reasoning will be left out."
        else:
            return error
        return ModelError("generation", f"{said} {remedy}")

    def _acceptable(self, message: Message, target: Target) -> Message:
        if self._refused_signatures and message.opaque and _signature(message) in self._refused_signatures:
            return replace(message, model="", opaque={})
        if not message.images:
            return message
        images = [
            it for it in message.images if (target.info.name, hash(it.data)) not in self._refused_images
        ]
        shown = images if target.info.vision else []
        note = "\n[An image was attached here, but this model cannot see it. Say so if it matters.]"
        return replace(message, images=shown, text=message.text + note * (len(message.images) - len(shown)))


def _signature(message: Message) -> int:
    return hash(repr(message.opaque))
