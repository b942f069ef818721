import pytest

from agent_tui.ui.desktop import copy_with_programs, notification_sequence


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in (
        "TMUX",
        "TERM",
        "TERM_PROGRAM",
        "VTE_VERSION",
        "SSH_CONNECTION",
        "WAYLAND_DISPLAY",
        "DISPLAY",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("term", "start"), [("xterm", "\x1b]9;"), ("xterm-kitty", "\x1b]99;"), ("foot", "\x1b]777;")]
)
def test_a_notice_suits_the_terminal_and_its_text_cannot_end_it(monkeypatch, term, start):
    monkeypatch.setenv("TERM", term)
    sequence = notification_sequence("run \x07\x1b]2;title")
    assert sequence.startswith(start)
    assert (sequence.count("\x1b"), sequence.count("\x07")) == (1, 2)


def test_inside_tmux_a_copy_also_goes_to_its_buffer(monkeypatch, tmp_path):
    program = tmp_path / "tmux"
    program.write_text('#!/bin/sh\n/bin/cat > "$0.copied"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMUX", "set")
    copy_with_programs("héllo")
    assert (tmp_path / "tmux.copied").read_text(encoding="utf-8") == "héllo"
