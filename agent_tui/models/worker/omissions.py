"""The parts of a request that can be left out when a provider refuses it: images, tools and reasoning."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agent_tui.models.protocol import Image, Message, Request

Kind = Literal["image", "tool", "reasoning"]
MAX_SINGLES = 3  # of one kind, that are left out one at a time

_NO_VISION_NOTE = "\n[An image was attached here, but this model cannot see it. Say so if it matters.]"
_REFUSED_NOTE = "\n[An image was attached here, but the provider refused it, so you cannot see it. Say so.]"
_ABOUT_A_SCHEMA = re.compile(r"schema|parameters|\.name|\.description", re.IGNORECASE)
# Gemini's come first, since it lists them all inside tools[0].
_POSITIONS = (r"function_?[dD]eclarations\[(\d+)", r"\btools[.\[](\d+)")


@dataclass(frozen=True)
class Part:
    kind: Kind
    digest: int
    name: str = field(default="", compare=False)


Parts = frozenset[Part]


def parts_of(request: Request, kind: Kind) -> list[Part]:
    """The newest first. Of the tools, only those of MCP servers: any other has to be named."""
    if kind == "image":
        found = [_image(image) for message in request.messages for image in message.images]
    elif kind == "tool":
        found = [_tool(tool) for tool in request.tools if tool["name"].startswith("mcp__")]
    else:
        found = [part for message in request.messages if (part := _reasoning(message))]
    return list(dict.fromkeys(reversed(found)))


def named_tools(request: Request, said: str) -> Parts:
    """The tools whose definition an error points at, by name or by position. Never all of them."""
    if not _ABOUT_A_SCHEMA.search(said):
        return frozenset()
    positions = next(filter(None, (re.findall(pattern, said) for pattern in _POSITIONS)), [])
    by_name = [it for it in request.tools if re.search(rf"""['"`]{re.escape(it["name"])}\\*['"`]""", said)]
    named = by_name or [tool for index, tool in enumerate(request.tools) if str(index) in positions]
    return frozenset(map(_tool, named) if len(named) < len(request.tools) else ())


def trials(request: Request, kinds: Sequence[Kind]) -> list[Parts]:
    """What to leave out in turn, so that as little as possible is lost."""
    found = [parts for kind in kinds for parts in _trials_of(parts_of(request, kind))]
    everything = frozenset(part for parts in found for part in parts)
    return [parts for parts in dict.fromkeys([*found, everything]) if parts]


def _trials_of(parts: list[Part]) -> Iterator[Parts]:
    if parts and parts[0].kind != "reasoning":
        yield from (frozenset([part]) for part in parts[:MAX_SINGLES])
        yield frozenset(parts[1:])
    yield frozenset(parts)


def describe(parts: Parts) -> str:
    images = [part.name for part in parts if part.kind == "image"]
    words = [f"the tool {name}" for name in sorted(part.name for part in parts if part.kind == "tool")]
    words += [f"{len(images)} images"] if len(images) > 1 else images
    words += ["the earlier reasoning"] * any(part.kind == "reasoning" for part in parts)
    return " and ".join(words)


def without(request: Request, parts: Parts, has_vision: bool) -> Request:
    """The model is told of each image and tool that it does not get."""
    messages = [
        _message_without(message, parts, has_vision) if parts or message.images else message
        for message in request.messages
    ]
    refused = [tool for tool in request.tools if parts and _tool(tool) in parts]
    if refused:
        names = ", ".join(tool["name"] for tool in refused)
        note = f"\n\nThe provider refused the definition of these tools, so do without them: {names}."
        messages[0] = replace(messages[0], text=messages[0].text + note)
    return replace(request, messages=messages, tools=[tool for tool in request.tools if tool not in refused])


def _message_without(message: Message, parts: Parts, has_vision: bool) -> Message:
    if _reasoning(message) in parts:
        return replace(message, model="", opaque={})  # as if another model had written it
    shown = [image for image in message.images if has_vision and _image(image) not in parts]
    if len(shown) == len(message.images):
        return message
    note = _REFUSED_NOTE if has_vision else _NO_VISION_NOTE
    return replace(message, images=shown, text=message.text + note * (len(message.images) - len(shown)))


def _image(image: Image) -> Part:
    return Part("image", hash(image.data), f"an image ({image.media_type}, {len(image.data):,} bytes)")


def _tool(tool: Mapping[str, Any]) -> Part:
    return Part("tool", hash(repr(tool)), tool["name"])


def _reasoning(message: Message) -> Part | None:
    signed = [it for it in (message.opaque, *(call.opaque for call in message.calls)) if it]
    return Part("reasoning", hash(repr(signed))) if signed and message.model else None
