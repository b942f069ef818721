"""The terminal driver: Textual's own, made more robust."""

import os
import re
import select
import sys
import termios
import tty
from contextlib import suppress
from typing import IO, Any, cast

from textual import events
from textual.drivers.linux_driver import LinuxDriver

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O?.)?")


class Driver(LinuxDriver):
    """Draws on standard output, keeps keys typed before start-up, and survives bad bytes and a hang-up."""

    _has_started = False  # it starts again after each outside editor

    def start_application_mode(self) -> None:
        if not self._has_started:
            self._has_started = True
            # Textual draws on standard error, which the user may have sent to a file. `_file` is private:
            # should it go, this line has no effect.
            self._file = cast(Any, _SafeOutput(cast(IO[str], sys.__stdout__)))
            for key in early_keys(self.fileno):
                self.process_message(key)
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def run_input_thread(self) -> None:
        while True:
            # A byte that is not UTF-8 costs one read. OSError means that the terminal is gone.
            with suppress(UnicodeDecodeError):
                with suppress(OSError):
                    super().run_input_thread()
                return


def early_keys(terminal: int) -> list[events.Key]:
    """Reads the keys typed before start-up. The terminal has turned Enter into Ctrl+J: that is undone."""
    typed = b""
    with suppress(termios.error, OSError):
        before = termios.tcgetattr(terminal)
        tty.setcbreak(terminal, termios.TCSANOW)
        try:
            while select.select([terminal], [], [], 0)[0] and (more := os.read(terminal, 4096)):
                typed += more
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, before)
    text = _ESCAPE_SEQUENCE.sub("", typed.decode(errors="ignore")).replace("\r", "\n")
    return [
        events.Key("enter", "\r") if character == "\n" else events.Key(character, character)
        for character in text
        if character == "\n" or character >= " "
    ]


class _SafeOutput:
    """Ignores failed writes. One would end the drawing thread, and exit would then wait for ever."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()
