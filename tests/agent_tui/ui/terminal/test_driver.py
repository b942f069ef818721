"""The real program on a pseudo-terminal."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios

import pytest
import textual.screen
from textual.app import App

COMMAND = [sys.executable, "-m", "agent_tui", "demo", "--sandbox", "local"]
KEY_LOG = """
import collections, fcntl, os, termios
from textual.app import App
from textual.widgets import Label
from agent_tui.ui.terminal.driver import Driver

os.setsid()
fcntl.ioctl(0, termios.TIOCSCTTY)
keys = collections.Counter()

class KeyLog(App):
    def compose(self):
        yield Label("listening")

    def on_key(self, event):
        keys[event.key] += 1
        if event.key == "q":
            self.exit()

KeyLog(driver_class=Driver).run()
print(dict(keys), "counted", flush=True)
"""


class Terminal:
    def __init__(self, folder, command=COMMAND, typed=b"", **variables):
        self.fd, self.inner = pty.openpty()
        self.output = b""
        os.write(self.fd, typed)
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"} | variables
        ends = {"stdin": self.inner, "stdout": self.inner, "stderr": self.inner}
        self.process = subprocess.Popen(command, cwd=folder, env=environment, **ends)

    def expect(self, text):
        while text.encode() not in self.output:
            assert select.select([self.fd], [], [], 60)[0], f"{text!r} never came: {self.output[-2000:]}"
            self.output += os.read(self.fd, 1 << 16)


@pytest.fixture
def start(tmp_path):
    started = []

    def start(**options):
        started.append(Terminal(tmp_path, **options))
        return started[-1]

    yield start
    for terminal in started:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.inner)


def test_early_keys_are_sent_no_color_holds_and_sigterm_restores_the_terminal(start, home):
    (home / "config.toml").write_text("mouse = false\n")
    terminal = start(typed=b"typed early\r", NO_COLOR="1")
    terminal.expect("Approve")
    terminal.process.terminate()
    terminal.expect("That was the scripted demo.")
    assert terminal.process.wait(60) == 143
    assert termios.tcgetattr(terminal.inner)[3] & termios.ICANON
    assert b"\x1b[?1000h" not in terminal.output
    assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|4[0-8]|9[0-7])(;\d+)*m", terminal.output)
    os.close(terminal.fd)


def test_a_stray_byte_is_survived_and_a_hang_up_ends_the_program(start):
    terminal = start()
    terminal.expect("unsandboxed")
    terminal.expect("Ready")
    os.write(terminal.fd, b"\xff\xffgo\r")
    terminal.expect("Approve")
    os.close(terminal.fd)
    terminal.process.send_signal(signal.SIGHUP)
    assert terminal.process.wait(60) == 129


def test_keys_typed_while_the_terminal_is_set_up_again_all_arrive_unchanged(start, tmp_path):
    (tmp_path / "main.py").write_text(KEY_LOG)
    terminal = start(command=[sys.executable, "main.py"])
    terminal.expect("listening")
    for count in range(300):
        if count % 20 == 0:
            terminal.process.send_signal(signal.SIGCONT)
        os.write(terminal.fd, b"a\r")
        if select.select([terminal.fd], [], [], 0.002)[0]:
            terminal.output += os.read(terminal.fd, 1 << 16)
    os.write(terminal.fd, b"q")
    terminal.expect("counted")
    assert b"{'a': 300, 'enter': 300, 'q': 1} counted" in terminal.output
    assert terminal.output.count(b"\x1b[?1049h") > 1
    assert termios.tcgetattr(terminal.inner)[3] & termios.ICANON
    os.close(terminal.fd)


def test_the_screen_is_drawn_when_standard_error_goes_elsewhere(start):
    terminal = start(command=["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *COMMAND])
    terminal.expect("unsandboxed")
    os.close(terminal.fd)


async def test_textual_still_paints_at_the_period_that_we_set(monkeypatch):
    monkeypatch.setattr(textual.screen, "UPDATE_PERIOD", 0.003)
    async with App().run_test() as pilot:
        assert pilot.app.screen._update_timer._interval == 0.003


def test_a_crash_prints_no_traceback(start, home):
    program = (
        "import sys; from agent_tui import cli; from agent_tui.ui.widgets.status import Status;"
        "Status.render_line = lambda *_: 1 / 0; sys.exit(cli.main(sys.argv[1:]))"
    )
    terminal = start(command=[sys.executable, "-c", program, *COMMAND[3:]])
    terminal.expect("Unexpected error (ZeroDivisionError)")
    assert terminal.process.wait(60) == 1
    assert b"Traceback" not in terminal.output
    assert "Traceback" in (home / "logs" / "agent-tui.log").read_text()
    os.close(terminal.fd)


def test_the_first_frame_does_not_wait_for_the_engine_to_load():
    code = "import sys, agent_tui.ui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {
        "agent_tui.core.tool_pipeline",
        "agent_tui_tools",
        "sqlite_utils",
        "markdown_it",
        "agent_tui.remote",
        "httpx",
    }
    assert not heavy & set(loaded.split())


def test_a_closed_terminal_ends_the_program_without_any_signal(start):
    terminal = start()
    terminal.expect("unsandboxed")
    os.close(terminal.fd)
    terminal.process.send_signal(signal.SIGCONT)
    assert terminal.process.wait(60) == 129


def test_with_vim_keys_a_letter_straight_after_escape_is_a_command(window):
    window.start(vim=True)
    window.type("one two\x1bbcwheron")
    window.sees("one heron")
