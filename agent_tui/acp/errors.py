"""Our errors as the protocol's. The message keeps the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp import RequestError

from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError

NOT_FOUND = -32002
INVALID = -32602
FAILED = -32603


@contextmanager
def as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except (RequestError, ConnectionError):
        raise
    except (StoreError, SandboxError) as error:
        raise RequestError(FAILED, str(error)) from error
    except (UsageError, SessionError) as error:
        raise RequestError(INVALID, str(error)) from error
    except Exception as error:
        raise RequestError(FAILED, logs.unexpected(error)) from error
