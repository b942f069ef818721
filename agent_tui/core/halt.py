"""The one way a turn stops short of an answer."""

from agent_tui_sessions.records import Status


class Halt(Exception):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status: Status = status
