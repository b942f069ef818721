"""Copies to the clipboard and sends desktop notifications."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress

from agent_tui.util.text import one_line

BELL = "\a"


def notification_sequence(text: str) -> str:
    """The escape sequence for a desktop notification, then a bell for terminals that lack them."""
    words = one_line(text, 100).replace(";", ",")
    terminal = f"{os.environ.get('TERM', '')} {os.environ.get('TERM_PROGRAM', '')}".lower()
    if "kitty" in terminal:
        sequence = f"\x1b]99;;agent-tui: {words}\a"
    elif re.search("foot|rxvt", terminal) or "VTE_VERSION" in os.environ:
        sequence = f"\x1b]777;notify;agent-tui;{words}\a"
    else:
        sequence = f"\x1b]9;agent-tui: {words}\a"
    if "TMUX" in os.environ:
        sequence = f"\x1bPtmux;\x1b{sequence}\x1b\\"
    return sequence + BELL


def copy_with_programs(text: str) -> None:
    """Copies with tmux, pbcopy, wl-copy or xclip, for terminals that ignore OSC 52. Blocking."""
    for command in _copy_commands():
        if shutil.which(command[0]):
            with suppress(OSError, subprocess.SubprocessError):
                quiet = subprocess.DEVNULL
                subprocess.run(
                    command, input=text.encode(errors="replace"), stdout=quiet, stderr=quiet, timeout=3
                )


def _copy_commands() -> list[list[str]]:
    commands = [["tmux", "load-buffer", "-w", "-"]] if "TMUX" in os.environ else []
    if "SSH_CONNECTION" in os.environ:
        return commands
    if sys.platform == "darwin":
        commands.append(["pbcopy"])
    elif "WAYLAND_DISPLAY" in os.environ:
        commands.append(["wl-copy"])
    elif "DISPLAY" in os.environ:
        commands.append(["xclip", "-selection", "clipboard"])
    return commands
