"""What the process keeps of a client's conversations between their requests."""

from dataclasses import replace

from agent_tui.models.protocol import EmbeddingRequest, Message, Request

from ..frames import Increment
from .abridging import Abridger
from .history import History
from .target import Target


class Conversation:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._prepared: tuple[History, Abridger] | None = None

    def prepare(self, request: Request, target: Target) -> tuple[History, Abridger]:
        if self._prepared is None or not self._prepared[0].leads_to(target, request):
            history = History(target, request.tools)
            self._prepared = history, Abridger(history, target)
        self._prepared[0].extend_to(request.messages)
        return self._prepared


class Conversations:
    def __init__(self) -> None:
        self._kept: dict[int, Conversation] = {}

    def receive(self, increment: Increment) -> tuple[Request | EmbeddingRequest, Conversation]:
        """The whole request, and the conversation that it belongs to."""
        for number in increment.forget:
            del self._kept[number]
        if increment.conversation is None or isinstance(increment.request, EmbeddingRequest):
            return increment.request, Conversation()
        conversation = self._kept.setdefault(increment.conversation, Conversation())
        conversation.messages = [*conversation.messages, *increment.request.messages]
        return replace(increment.request, messages=conversation.messages), conversation
