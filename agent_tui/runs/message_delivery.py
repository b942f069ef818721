"""Hands a run's messages to its engine, each exactly once however often the run changes hands."""

from agent_tui.core.engine import Engine
from agent_tui.errors import UsageError
from agent_tui_sessions.events import UserMessage

from .claims import Claim
from .ledger import RunMessage, drop_message, read_messages
from .records import Decide


class MessageDelivery:
    """Letters enter the log in their order, so counting the user's messages there tells which have."""

    def __init__(self, claim: Claim, engine: Engine) -> None:
        self._claim = claim
        self._engine = engine
        texts = [
            number
            for number, it in read_messages(claim.store, claim.id).items()
            if isinstance(it, RunMessage)
        ]
        self._texts = texts[: self._logged()]  # those that an engine has been given
        self._answers: list[int] = []

    def begin(self) -> None:
        """Sets the engine to work, if there is any."""
        unread = self._unread()
        self._answer(unread)
        if not any(isinstance(it, RunMessage) and it.kind == "prompt" for it in unread.values()):
            self._engine.carry_on()
        self._send(unread)

    def deliver(self) -> None:
        unread = self._unread()
        self._answer(unread)
        self._send(unread)

    def settled(self) -> list[int]:
        """The numbers of the messages that the ledger need no longer keep."""
        return [*self._answers, *self._texts[: self._logged()]]

    def _unread(self) -> dict[int, RunMessage | Decide]:
        messages = read_messages(self._claim.store, self._claim.id)
        given = {*self._texts, *self._answers}
        return {number: message for number, message in messages.items() if number not in given}

    def _logged(self) -> int:
        events = self._engine.state.events
        return sum(isinstance(it, UserMessage) and it.seq > self._claim.released_seq for it in events)

    def _send(self, unread: dict[int, RunMessage | Decide]) -> None:
        for number, message in unread.items():
            if isinstance(message, RunMessage):
                self._engine.send(message.text)
                self._texts.append(number)

    def _answer(self, unread: dict[int, RunMessage | Decide]) -> None:
        for number, message in unread.items():
            if isinstance(message, Decide):
                self._decide(number, message)
                self._answers.append(number)

    def _decide(self, number: int, message: Decide) -> None:
        if message.request_seq not in self._engine.state.approvals:
            return
        try:
            self._engine.decide(message.request_seq, message.answer)
        except UsageError as error:
            drop_message(self._claim.store, self._claim.id, number)  # so that it can be answered anew
            self._engine.notify(f"The answer could not be used. {error}", "error")
            return
        if message.mode:
            self._engine.set_mode(message.mode)
