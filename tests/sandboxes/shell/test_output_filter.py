import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sandboxes.secrets.redaction import MARK, Redactor
from agent_tui_sandboxes.shell.output_filter import OutputFilter, after_first_line
from tests.support.tools import SECRET

redact = Redactor([SECRET]).redact
EDGE = "-----{} RSA PRIVATE KEY-----\n"
KEY = EDGE.format("BEGIN") + ("aB3/" * 16 + "\n") * 3 + "aB3/aB3/\n" + EDGE.format("END")
OUTPUT = f"é key={SECRET} and ghp_{'a1' * 18}\r\n{KEY}the end {SECRET}"


def filtered_output(data, size):
    stream = OutputFilter(redact)
    pieces = [stream.push(data[start : start + size]) for start in range(0, len(data), size)]
    return "".join(pieces) + stream.finish()


@given(st.integers(1, len(OUTPUT)))
def test_pieces_of_any_size_come_out_as_the_whole_would(size):
    assert filtered_output(OUTPUT.encode(), size) == redact(OUTPUT)


@pytest.mark.parametrize("size", [5000, 65_536])
def test_a_line_without_end_is_never_cut_inside_a_secret(size):
    assert filtered_output(f"{SECRET},".encode() * 10_000, size) == f"{MARK}," * 10_000


def test_colours_do_not_hide_a_secret():
    assert filtered_output(f"\x1b[01;31m\x1b[K{SECRET[:5]}\x1b[m{SECRET[5:]}\n".encode(), 3) == f"{MARK}\n"


def test_progress_shows_before_its_line_ends():
    stream = OutputFilter(redact)
    assert [stream.push(piece) for piece in (b"test_a.py ..", b".", b"F\n")] == [
        "test_a.py ..",
        ".",
        "F\n",
    ]


def test_what_follows_a_gap_starts_with_a_whole_line():
    assert after_first_line(f"{SECRET[3:]}\nnext".encode()) == b"next"
