"""Holds messages and notes until they can enter the conversation, which is only between steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_tui_sessions.events import Note, UserMessage
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import Attachment

from .attachments import LoadedFile


@dataclass(frozen=True)
class PendingMessage:
    """A message of the user's that is not in the log yet."""

    text: str
    files: Sequence[LoadedFile] = ()


class Inbox:
    """The queue of messages and notes that are not yet logged, and so not yet seen by the model."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.notes: list[Note] = []
        self.steering: list[PendingMessage] = []  # for the next step
        self.queued: list[PendingMessage] = []  # for after the turn
        self._new_messages: list[UserMessage] = []

    def take_new_messages(self) -> list[UserMessage]:
        """Returns the user's messages that were logged since the last call."""
        taken, self._new_messages = self._new_messages, []
        return taken

    def deliver(self) -> None:
        """Logs the notes, and the messages that steer the turn."""
        self.deliver_notes()
        while self.steering:
            self.log(self.steering[0], steering=True)
            del self.steering[0]

    def deliver_notes(self) -> None:
        while self.notes:
            self._journal.append(self.notes[0])
            del self.notes[0]

    def log(self, pending: PendingMessage, steering: bool = False) -> None:
        attachments = [
            Attachment(name=file.name, media_type=file.media_type, blob=self._journal.put_blob(file.data))
            for file in pending.files
        ]
        message = UserMessage(text=pending.text, attachments=attachments, steering=steering)
        self._new_messages.append(self._journal.append(message))
