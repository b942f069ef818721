"""Tells the runner's reports from a command's output, in one stream of bytes."""

import secrets
from collections.abc import Callable, Mapping

_START = b"\x1e"
_END = b"\0"
_LONGEST_FRAME = 8192


def new_tag() -> str:
    return secrets.token_hex(12)


class FrameSplitter:
    """Passes on everything but the frames that carry one of its tags.

    `kinds` gives each tag the kinds of report that it may make. The tags must all start with
    the same `prefix`, so that one quick search finds any of them.
    """

    def __init__(
        self,
        prefix: str,
        kinds: Mapping[str, str],
        on_output: Callable[[bytes], None],
        on_report: Callable[[str, bytes], None],
    ) -> None:
        self._mark = _START + prefix.encode()
        self._heads = {_START + (tag + kind).encode(): kind for tag in kinds for kind in kinds[tag]}
        self._on_output = on_output
        self._on_report = on_report
        self._held = b""

    def feed(self, data: bytes) -> None:
        data = self._held + data
        while (start := data.find(self._mark)) >= 0:
            end = data.find(_END, start, start + _LONGEST_FRAME)
            if end < 0 and len(data) - start < _LONGEST_FRAME:
                self._pass_on(data, start)
                return
            data = self._take_frame(data, start, end)
        self._pass_on(data, self._possible_start(data))

    def flush(self) -> None:
        self._pass_on(self._held, len(self._held))

    def _take_frame(self, data: bytes, start: int, end: int) -> bytes:
        for head, kind in self._heads.items():
            if end >= 0 and data.startswith(head, start):
                self._pass_on(data[:start], start)
                self._on_report(kind, data[start + len(head) : end])
                return data[end + 1 :]
        self._pass_on(data[: start + 1], start + 1)
        return data[start + 1 :]

    def _possible_start(self, data: bytes) -> int:
        start = data.rfind(_START, -len(self._mark))
        return start if start >= 0 and self._mark.startswith(data[start:]) else len(data)

    def _pass_on(self, data: bytes, until: int) -> None:
        self._held = data[until:]
        if until:
            self._on_output(data[:until])
