"""The terminal driver: Textual's own, made more robust."""

import asyncio
import codecs
import os
import re
import select
import signal
import sys
import termios
import threading
import tty
from contextlib import suppress
from typing import IO, Any, cast

from textual import constants, events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

from agent_tui.util.text import one_line

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O?.)?")
_IDLE_SECONDS = 0.1
_SAVE_TITLE = "\x1b[22;0t"
_RESTORE_TITLE = "\x1b]2;\a\x1b[23;0t"  # a terminal that saves no titles is left with its default


class Driver(LinuxDriver):
    """Draws on standard output, keeps keys typed before start-up, and survives bad bytes and a hang-up.

    Each start has a thread that only the matching stop ends, so the two strictly alternate here.
    """

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self.handover = asyncio.Lock()  # held while another program has the terminal
        self.closing = asyncio.Event()  # set once the app is on its way out
        self._loop_of_app = asyncio.get_running_loop()
        self._is_active = False
        self._is_restarting = False
        self._title = ""
        # Textual draws on standard error, which the user may have sent to a file. `_file` is private:
        # should it go, this line has no effect.
        self._file = self._output = cast(Any, _SafeOutput(cast(IO[str], sys.__stdout__)))
        # Textual's handlers would start again at every SIGCONT, even the one that comes with a hang-up.
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.signal(signal.SIGCONT, signal.SIG_DFL)

    @property
    def has_hung_up(self) -> bool:
        return self.input_tty and not os.isatty(self.fileno)

    def start_application_mode(self) -> None:
        for key in early_keys(self.fileno):
            self.process_message(key)
        threading.Thread(target=self._exit_on_hang_up, name="hang-up", daemon=True).start()
        self._loop_of_app.add_signal_handler(signal.SIGCONT, self._restart)
        self.resume_application_mode()

    def resume_application_mode(self) -> None:
        if self._is_active or self.closing.is_set() or self.has_hung_up:
            return
        with suppress(termios.error):  # in the background, this stops the process until `fg`
            termios.tcdrain(self.fileno)
        self._is_active = True
        self._output.write(_SAVE_TITLE + _title_sequence(self._title))
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self._loop_of_app.add_signal_handler(signal.SIGTSTP, self._app.action_suspend_process)

    def suspend_application_mode(self) -> None:
        if self._is_active:
            self._loop_of_app.remove_signal_handler(signal.SIGTSTP)
            super().stop_application_mode()
            self.write(_RESTORE_TITLE)
            self._is_active = False
            self.close()

    def stop_application_mode(self) -> None:
        self.closing.set()
        self.suspend_application_mode()

    def disable_input(self) -> None:
        if self._is_restarting and self._key_thread:  # Textual's own would drop the keys not yet read
            self.exit_event.set()
            self._key_thread.join()
            self.exit_event.clear()
        elif self._is_active:
            super().disable_input()

    def write(self, data: str) -> None:
        # While suspended, nothing empties the queue of writes, and a full one blocks.
        if self._is_active and self._writer_thread:
            super().write(data)

    def print(self, text: str) -> None:
        """Writes a line while the interface is off the screen."""
        self._output.write(f"{text}\n")
        self._output.flush()

    def set_title(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self.write(_title_sequence(title))

    def _restart(self) -> None:
        """Sets the terminal up again after a SIGSTOP, during which the shell has had it."""
        if not (self._is_active and _is_in_foreground(self.fileno)):
            return
        # Going back to the shell's settings, even for a moment, would turn an Enter into Ctrl+J.
        shell_settings, self.attrs_before, self._is_restarting = self.attrs_before, None, True
        try:
            self.suspend_application_mode()
            self.resume_application_mode()
        finally:
            self.attrs_before, self._is_restarting = shell_settings, False
        self._app.refresh(layout=True)

    def _exit_on_hang_up(self) -> None:
        """Not every hang-up brings a SIGHUP: a wrapper or a shell may keep it to itself."""
        poll = select.poll()
        poll.register(self.fileno, 0)
        poll.poll()
        if self.has_hung_up:
            with suppress(RuntimeError):  # the loop has closed
                self._loop_of_app.call_soon_threadsafe(self._app.exit, None, 128 + signal.SIGHUP)

    def run_input_thread(self) -> None:
        """Textual's own would spin on a closed terminal, die of a bad byte, and be slow to report Esc."""
        parser, decode = XTermParser(), codecs.getincrementaldecoder("utf-8")("ignore").decode
        seconds = _IDLE_SECONDS
        with suppress(OSError):  # the terminal is gone
            while not self.exit_event.is_set():
                data = b""
                if select.select([self.fileno], [], [], seconds)[0]:
                    data = os.read(self.fileno, 4096)
                    if not data:
                        return
                text = decode(data)
                for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                    self.process_message(message)
                seconds = constants.ESCAPE_DELAY if data else _IDLE_SECONDS


def driver_of(app: App[Any]) -> Driver | None:
    """None where the app has no terminal. Textual has no public way to reach its driver."""
    driver = getattr(app, "_driver", None)
    return driver if isinstance(driver, Driver) else None


def _is_in_foreground(terminal: int) -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(terminal) == os.getpgrp()
    return False


def _title_sequence(title: str) -> str:
    return f"\x1b]2;{one_line(title, 100)}\a"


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
