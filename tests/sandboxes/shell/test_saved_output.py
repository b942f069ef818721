import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sandboxes.secrets.redaction import MARK, Redactor
from agent_tui_sandboxes.shell import saved_output
from agent_tui_sandboxes.shell.output_filter import OutputFilter
from agent_tui_sandboxes.shell.saved_output import SavedOutput, output_text
from tests.support.tools import SECRET

redact = Redactor([SECRET]).redact
FRENCH = "Le fichier demandé n'a pas été trouvé à côté du répertoire."
RUSSIAN = "Ошибка: не удалось открыть файл конфигурации"

REDRAWS = {
    "carriage return": ("1%\r50%\rdone\r\nnext\r\n", "done\nnext"),
    "a last carriage return": ("1%\r99%\r", "99%"),
    "a spinner": ("wait |\b/\b-\bok\n", "wait ok"),
    "backspaces over wide characters": ("é 1█\b\b2██\b\b\b\n", "é 2██"),
    "overstruck bold": ("N\bNA\bAM\bME\bE\n", "NAME"),
    "erase and first column": ("1%\x1b[2K\x1b[1G2%\x1b[2K\x1b[Gdone\n", "done"),
    "far left": ("1%\x1b[1000D2%\n", "2%"),
    "a later column": ("disk\x1b[60G[ OK ]\n", "disk[ OK ]"),
    "a cleared bar": ("a\n50%\r\x1b[K", "a"),
    "cursor up": ("top\na 1\nb 1\n\x1b[2A\x1b[Ka 2\n\x1b[Kb 2\nend\n", "top\na 2\nb 2\nend"),
    "up and down again": ("a 1\nb 1\n\x1b[2A\x1b[2K\ra 2\r\x1b[2Bend\n", "a 2\nb 1\nend"),
    "nested bars": ("\rout 1\n\rin 1\x1b[A\n\rin 2\x1b[A\rout 2\n\n", "out 2\nin 2"),
    "a shorter frame": ("a\nb\nc\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gdone\n", "done"),
    "erase below": ("top\na\nb\n\x1b[2F\x1b[Jdone\n", "top\ndone"),
    "rows from before the start": ("\x1b[3Aa\r\x1b[3B\x1b[2Ab\r\x1b[2B", "a\nb"),
    "a cleared screen": ("error\n\x1b[2J\x1b[Hagain\n", "error\nagain"),
    "coloured matches": ("a \x1b[31m\x1b[Kb\x1b[m\x1b[K c\n", "a b c"),
}


@pytest.mark.parametrize(("printed", "shown"), REDRAWS.values(), ids=REDRAWS)
def test_a_redrawn_line_keeps_its_last_state(printed, shown):
    assert output_text(printed.encode(), redact) == shown


@pytest.mark.parametrize("code", ["\x1b[1A", "\x1b[2K", "\x1b[1G"])
def test_a_redraw_does_not_keep_a_secret_from_being_redacted(code):
    for printed in (f"{SECRET[:9]}{code}{SECRET[9:]}\n", f"text{code}ghp_{'a1' * 18}\n"):
        assert OutputFilter(redact).push(printed.encode()).endswith(f"{MARK}\n")


pieces = st.sampled_from(["ab", "é", "\n", "\r", "\b", *(f"\x1b[{n}{c}" for n in ("", 2) for c in "ABDGJK")])


@given(st.lists(pieces).map("".join), st.integers(0, 20))
def test_no_cursor_code_reaches_the_reader_from_any_offset_in_plain_text(printed, length):
    output = SavedOutput(1, [(0, b"x" * 20 + printed.encode())])
    assert not re.search("[\x1b\b\r]", output.excerpt(length) + output.page(length))


def test_pages_and_searches_give_offsets_that_skip_no_line_between_bars():
    bar = "".join(f"\r[==> ] {n}%" for n in range(30)) + "\n"
    output = SavedOutput(1, [(0, "".join(f"{bar}line {n}\n" for n in range(2000)).encode())])
    last, offset = re.search(r"(?s).*line (\d+)\n.*? left out.*?offset=(\d+)", output.excerpt()).groups()
    assert re.search(r"line (\d+)", output.page(int(offset)))[1] == str(int(last) + 1)
    found = re.search(r"(\d+): line 1500", output.search("^line 1500$"))
    assert output.page(int(found[1])).startswith("line 1500\n[==> ] 29%\n")


async def test_a_bar_does_not_use_up_the_room_for_saved_output(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_output, "KEPT_BYTES", 2000)
    shown = []
    saving = saved_output.Spool(tmp_path, redact, shown.append)
    bar = [f"\r\x1b[KDownloading {n}".encode() for n in range(1000)]
    for piece in (*bar, b"\nwarning\n", *bar, b"\n\x1b[1Adone\n"):
        saving.feed(piece)
    await saving.close()
    assert SavedOutput.load(tmp_path, 1).excerpt() == "Downloading 999\nwarning\ndone"
    assert "\x1b" not in "".join(shown)


@pytest.mark.parametrize(("codec", "line"), [("cp1252", FRENCH), ("cp1251", RUSSIAN), ("utf-16", RUSSIAN)])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_output_in_another_encoding_is_decoded_however_it_arrives(codec, line, size):
    data, stream = f"{line}\n".encode(codec), OutputFilter(redact)
    text = "".join(stream.push(data[at : at + size]) for at in range(0, len(data), size)) + stream.finish()
    assert text.split("\n")[0] == line
    assert (f"read as {codec}, which is a guess" in text) == (codec != "utf-16")


def test_utf8_lines_stay_whole_beside_others_and_secrets_are_redacted_in_both():
    data = f"✓ {SECRET}\n".encode() + f"{FRENCH} {SECRET}\n".encode("cp1252") + "✓ é".encode() + b"\xff\n"
    assert output_text(data, redact).split("\n")[:3] == [f"✓ {MARK}", f"{FRENCH} {MARK}", "✓ é\ufffd"]
