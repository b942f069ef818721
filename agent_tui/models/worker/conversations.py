"""What the process keeps of a client's conversations between their requests."""

from dataclasses import replace

from agent_tui.models.protocol import EmbeddingRequest, Message, Request

from ..frames import Increment
from .history import History
from .target import Target


class Conversation:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._history: History | None = None

    def history_for(self, request: Request, target: Target) -> History:
        if self._history is None or not self._history.leads_to(target, request):
            self._history = History(target, request.tools)
        self._history.extend_to(request.messages)
        return self._history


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
