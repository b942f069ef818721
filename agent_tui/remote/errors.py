"""What can go wrong between a client and the service."""

from agent_tui.errors import UsageError


class ServiceError(UsageError):
    """The service refused. `code` is its word for why, such as `not_found`, and `status` is HTTP's."""

    def __init__(self, message: str, code: str, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after = retry_after  # seconds

    @property
    def may_pass(self) -> bool:
        """Whether the same request may work later."""
        return self.status == 429 or self.status >= 500


class Unreachable(ServiceError):
    """No answer came. The request may have arrived all the same."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unreachable")

    @property
    def may_pass(self) -> bool:
        return True
