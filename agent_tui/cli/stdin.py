"""A prompt, or the rest of one, from standard input."""

import os
import select
import sys

from agent_tui.errors import UsageError
from agent_tui.util.text import decode_for_model

MAX_BYTES = 2_000_000
SILENCE_SECONDS = 2


def batch_prompt(given: str | None, resuming: bool) -> str | None:
    """None carries on with a resumed session."""
    if given is None and resuming:
        return None
    if given is None or given == "-":
        text = "" if given is None and not _is_piped() else _read()
        if not text.strip():
            raise UsageError('There is no prompt. Give one, as in: agent-tui --batch "fix the failing test"')
        return text.strip()
    if not _is_piped():
        return given
    # CI runners often leave a pipe open that nothing ever writes to.
    if not select.select([sys.stdin], [], [], SILENCE_SECONDS)[0]:
        print(f"Standard input stayed silent for {SILENCE_SECONDS} s; going on without it.", file=sys.stderr)
        return given
    piped = _read().rstrip()
    return f"{given}\n\n{piped}" if piped else given


def _is_piped() -> bool:
    return sys.stdin is not None and not sys.stdin.isatty()


def _read() -> str:
    data = b""
    while sys.stdin and (chunk := os.read(sys.stdin.fileno(), 1 << 16)):
        data += chunk
        if len(data) > MAX_BYTES:
            raise UsageError(
                f"The input is over {MAX_BYTES // 1_000_000} MB. Put it in a file and name that."
            )
    return decode_for_model(data)
