"""Remembers what a provider has refused, such as images or tools, and leaves it out of later requests.

Where the error does not say what is wrong, the parts that may be at fault are left out in turn. Only an
omission that gets the request through is kept.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from agent_tui.models.protocol import Image, Message, ModelError, Request

from .errors import ProviderError, any_of
from .reasoning import effort_for
from .target import Target

Kind = Literal["image", "tool", "reasoning"]
MAX_SINGLES = 3  # of one kind, that are left out one at a time
_NO_VISION_NOTE = "\n[An image was attached here, but this model cannot see it. Say so if it matters.]"
_REFUSED_NOTE = "\n[An image was attached here, but the provider refused it, so you cannot see it. Say so.]"
_ABOUT_A_SCHEMA = re.compile(r"schema|parameters|\.name|\.description", re.IGNORECASE)
# Gemini's come first, since it lists them all inside tools[0].
_POSITIONS = (r"function_?[dD]eclarations\[(\d+)", r"\btools[.\[](\d+)")
MAX_SEARCHES = 256  # a cancelled request leaves its own behind
SERVER_ERRORS_BEFORE_SEARCH = 3  # some servers answer a damaged image with a bare 500
_NO_TOOLS = any_of(
    r"not support (tools|tool use|tool.call|function.call)|support tool use|tools param requires",
    r"(tools?|function)( use| calling| calls)?`? (is |are )?not supported|enable-auto-tool-choice",
)
_NO_VISION = any_of(
    r"not support (images?|vision|multimodal)(?!/)|support image input",
    r"image(s| input)? (is |are )?not supported",
    r"image_url is only supported|unknown variant .image_url|not a multimodal model|required for image input",
)
_BAD_REASONING = any_of(
    r"invalid .?signature.? in .?thinking|thinking.? blocks .*cannot be modified|encrypted.content",
    r"(invalid|corrupted|missing an?) thought.signature|bound to a different conversation",
    r"without its required (following|.?reasoning.?) item|item with id .?rs_",
)
_NEEDS_RESPONSES = any_of(r"\b(use|only (supported )?in) (the )?(/?v1/responses|responses api)")
_NO_RESPONSES = any_of(
    r"responses.{0,40}(not (supported|enabled|allowed|implemented|available)|enabled only)",
    r"(unknown|unsupported|invalid|not support( the)?) (\w+ )?(url|path|route|endpoint|responses)",
)
_ABOUT_IMAGES = any_of(r"image|picture|base64|media.?type|mime")
# What each wording shows to be unsupported, and the words for doing without it.
_OPTIONS = (
    (any_of("prompt_cache_key"), "cache_key", "without the cache key"),
    (any_of(r"use .?max_completion_tokens"), "max_tokens", "with max_completion_tokens"),
    (any_of(r"reasoning.summar"), "summary", "without reasoning summaries"),
)
_NO_EFFORT = any_of(r"\bthinking|\breasoning|\beffort|include.?thoughts")


@dataclass(frozen=True)
class Part:
    """Something that a request can do without: an image, a tool, or a message's signed reasoning."""

    kind: Kind
    digest: int
    name: str = field(default="", compare=False)


Parts = frozenset[Part]


def parts_of(request: Request, kind: Kind) -> list[Part]:
    """The parts of one kind, newest first. Of the tools, only those of MCP servers count."""
    if kind == "image":
        found = [_image(image) for message in request.messages for image in message.images]
    elif kind == "tool":
        found = [_tool(tool) for tool in request.tools if tool["name"].startswith("mcp__")]
    else:
        found = [part for message in request.messages if (part := _reasoning(message))]
    return list(dict.fromkeys(reversed(found)))


def named_tools(request: Request, error_text: str) -> Parts:
    """The tools whose definition an error points at, by name or by position. Never all of them."""
    if not _ABOUT_A_SCHEMA.search(error_text):
        return frozenset()
    positions = next(filter(None, (re.findall(pattern, error_text) for pattern in _POSITIONS)), [])
    by_name = [
        it for it in request.tools if re.search(rf"""['"`]{re.escape(it["name"])}\\*['"`]""", error_text)
    ]
    named = by_name or [tool for index, tool in enumerate(request.tools) if str(index) in positions]
    return frozenset(map(_tool, named) if len(named) < len(request.tools) else ())


def trials(request: Request, kinds: Sequence[Kind]) -> list[Parts]:
    """The sets of parts to try leaving out, in an order that loses as little as possible."""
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
    """The request without these parts. The model is told of each image and tool that is left out."""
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


@dataclass
class _Endpoint:
    """What is known of one model at one address."""

    unsupported: frozenset[str] = frozenset()
    omitted: Parts = frozenset()


@dataclass
class _Search:
    """The attempts at one request."""

    first_error: ModelError
    tried: list[Parts] = field(default_factory=list)
    server_errors: int = 0

    @property
    def trial(self) -> Parts:
        return self.tried[-1] if self.tried else frozenset()


class UnsupportedFeatures:
    """What each endpoint has refused. Each method takes the request as the client sent it."""

    def __init__(self) -> None:
        self._endpoints: defaultdict[Hashable, _Endpoint] = defaultdict(_Endpoint)
        self._searches: dict[Hashable, _Search] = {}

    def apply(self, request: Request) -> tuple[Request, Target]:
        endpoint = self._endpoint(request)
        target = Target.of(request, endpoint.unsupported)
        search = self._searches.get(_identity(request))
        omitted = endpoint.omitted | search.trial if search else endpoint.omitted
        sent = without(request, omitted, target.info.vision)
        return replace(sent, effort=effort_for(sent, target)), target

    def succeeded(self, request: Request) -> None:
        if search := self._searches.pop(_identity(request), None):
            self._endpoint(request).omitted |= search.trial

    def learn(self, request: Request, error: ProviderError) -> ModelError:
        """Notes a refusal. One that can be avoided becomes an `adjusted` error, which is retried at once."""
        if error.kind not in ("request", "server", "filter") or error.usage:
            return error
        sent, target = self.apply(request)
        error_text = error.full_text.replace(target.name, "")
        if sent.tools and _refuses_tools(error_text, target):
            return ModelError("no_tools", str(error))
        endpoint = self._endpoint(request)
        remedy = (
            _change_route(endpoint, target, error)
            or _omit_named(endpoint, sent, error_text)
            or (error.kind == "request" and _drop_option(endpoint, sent, error_text))
        )
        return _adjusted(remedy, error) if remedy else self._search(request, target, error)

    def _search(self, request: Request, target: Target, error: ProviderError) -> ModelError:
        if len(self._searches) >= MAX_SEARCHES:
            del self._searches[next(iter(self._searches))]
        search = self._searches.setdefault(_identity(request), _Search(error))
        search.server_errors += error.status == 500
        kinds = _suspects(error, search)
        if not kinds and error.kind == "server":
            return error
        if not search.tried:
            search.first_error = error
        whole = without(request, self._endpoint(request).omitted, target.info.vision)
        for trial in trials(whole, kinds):
            if trial not in search.tried:
                search.tried.append(trial)
                return _adjusted(f"without {describe(trial)}", error)
        del self._searches[_identity(request)]
        return search.first_error if kinds else error

    def _endpoint(self, request: Request) -> _Endpoint:
        return self._endpoints[request.model, request.api_base]


def _identity(request: Request) -> Hashable:
    last = [message.text for message in request.messages[-1:]]
    return request.model, request.api_base, request.session, len(request.messages), *last


def _adjusted(remedy: str, error: ModelError) -> ModelError:
    return ModelError("adjusted", f"Asking again {remedy}. {error}")


def _suspects(error: ProviderError, search: _Search) -> tuple[Kind, ...]:
    if error.kind == "request" and error.status in (400, 415, 422):
        return get_args(Kind)
    is_persistent = error.status == 500 and search.server_errors >= SERVER_ERRORS_BEFORE_SEARCH
    return ("image",) if is_persistent or _ABOUT_IMAGES.search(error.full_text) else ()


def _refuses_tools(error_text: str, target: Target) -> bool:
    if _NEEDS_RESPONSES.search(error_text):
        return {"chat", "responses"} <= target.unsupported  # even at the lowest effort
    return bool(_NO_TOOLS.search(error_text))


def _change_route(endpoint: _Endpoint, target: Target, error: ProviderError) -> str | None:
    """Switches between OpenAI's two APIs. A gateway may lack one, and new models need Responses."""
    if not target.may_change_route:
        return None
    if target.uses_responses:
        is_absent = error.status in (404, 405, 501) or _NO_RESPONSES.search(error.full_text)
        if not is_absent or "DeploymentNotFound" in error.full_text or _BAD_REASONING.search(error.full_text):
            return None
        endpoint.unsupported |= {"responses"}
    elif _NEEDS_RESPONSES.search(error.full_text) and "chat" not in target.unsupported:
        endpoint.unsupported |= {"chat"}
    else:
        return None
    if {"chat", "responses"} <= endpoint.unsupported:
        return "through chat completions, with reasoning off if the model allows it"
    return "through chat completions" if target.uses_responses else "through the Responses API"


def _omit_named(endpoint: _Endpoint, sent: Request, error_text: str) -> str | None:
    parts = named_tools(sent, error_text)
    if _NO_VISION.search(error_text):
        parts |= set(parts_of(sent, "image"))
    if _BAD_REASONING.search(error_text):
        parts |= set(parts_of(sent, "reasoning"))
    endpoint.omitted |= parts
    return f"without {describe(parts)}" if parts else None


def _drop_option(endpoint: _Endpoint, sent: Request, error_text: str) -> str | None:
    options = list(_OPTIONS)
    # An error that points into the history is about earlier reasoning, not about the option.
    if sent.effort and not re.search(r"(messages|input|contents)[.\[]\d", error_text):
        options.append((_NO_EFFORT, f"effort {sent.effort}", "without a reasoning effort"))
    for wording, feature, remedy in options:
        if feature not in endpoint.unsupported and wording.search(error_text):
            endpoint.unsupported |= {feature}
            return remedy
    return None
