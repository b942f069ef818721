import io
import json
import struct
import sys
import zipfile
from datetime import date, datetime

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.readers import convert, images
from tests.support.documents import pdf, png, saved, xlsx


def lines(kind, data):
    return convert.convert({"kind": kind}, data).splitlines()


def refusal(kind, data):
    with pytest.raises(SandboxError) as caught:
        lines(kind, data)
    return str(caught.value)


def rewritten(data, old, new):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


def test_a_pdf_is_read_by_page_up_to_a_limit(monkeypatch):
    monkeypatch.setattr("agent_tui_sandboxes.readers.pdf.MAX_PAGES", 2)
    assert lines("PDF", pdf(["one", "", "three"])) == [
        "[Only the first 2 of 3 pages are read.]",
        "## Page 1 of 3",
        "one",
        "## Page 2 of 3",
        "[No text on this page: it is blank, a drawing or a scan.]",
    ]


def test_a_locked_or_scanned_pdf_is_named_as_such():
    assert "encrypted" in refusal("PDF", pdf(["one"], password="secret"))
    assert "scanned" in refusal("PDF", pdf(["", ""]))
    assert "one" in lines("PDF", pdf(["one"], password=""))


@pytest.mark.parametrize("kind", ["PDF", "DOCX", "XLSX", "notebook"])
def test_a_damaged_file_is_named_as_such(kind):
    assert "damaged" in refusal(kind, (pdf(["one"]) if kind == "PDF" else xlsx(A=[[1]]))[:200])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    monkeypatch.delitem(sys.modules, "agent_tui_sandboxes.readers.pdf", raising=False)
    assert "agent-tui[documents]" in refusal("PDF", b"%PDF-")


def test_a_docx_keeps_its_order_its_tables_and_its_tracked_changes():
    document = docx.Document()
    document.add_heading("Terms", 2)
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "wide"
    table.cell(0, 2).text = "a|b"
    table.cell(1, 1).text = "two\nlines"
    paragraph = document.add_paragraph("Pay in ", style="List Bullet")
    for change in (
        "<w:del {}><w:r><w:delText>30</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>60</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    document.sections[0].footer.add_paragraph("Draft")
    assert lines("DOCX", saved(document.save)) == [
        "## Terms",
        r"| wide |  | a\|b |",
        "|  | two<br>lines |  |",
        "- Pay in 60",
        "[Footer]",
        "Draft",
    ]


def test_a_workbook_gives_every_sheet_with_its_own_row_numbers():
    rows = [["007", None, 0.1 + 0.2, 0], [], [date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), False, "=C1*2"]]
    assert lines("XLSX", xlsx(Costs=rows, Notes=[["née"]]))[1:] == [
        "## Sheet Costs",
        "1 | 007 |  | 0.3 | 0 |",
        "3 | 2024-02-01 | 2024-02-01 09:30:00 | FALSE | =C1*2 |",
        "## Sheet Notes",
        "1 | née |",
    ]


def test_a_formula_gives_its_stored_value_and_a_wrong_size_loses_nothing():
    data = rewritten(xlsx(A=[[1], [2, "=A2*2"]]), b'ref="A1:B2"', b'ref="A1:A1"')
    assert lines("XLSX", rewritten(data, b"</f><v></v>", b"</f><v>4</v>"))[-1] == "2 | 2 | 4 |"


def test_a_huge_sheet_leaves_room_for_the_next(monkeypatch):
    monkeypatch.setattr("agent_tui_sandboxes.readers.sheets.MAX_ROWS", 2)
    shown = lines("XLSX", xlsx(A=[[1], [2] * 502, [3]], B=[["last"]]))
    assert shown[3].endswith("[2 more columns]")
    assert shown[4].startswith("[Only 2 rows")
    assert shown[-1] == "1 | last |"


@pytest.mark.parametrize("kind", ["DOCX", "XLSX"])
def test_an_archive_that_unpacks_to_too_much_is_refused(kind):
    data = bytearray(xlsx(A=[[1]]))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, convert.MAX_UNPACKED_BYTES)
    assert "unpacks to over 200 MB" in refusal(kind, bytes(data))


@pytest.mark.parametrize(("limit", "value"), [("MAX_CHARACTERS", 25), ("SECONDS", -1)])
def test_reading_stops_at_a_limit_and_says_so_first(monkeypatch, limit, value):
    monkeypatch.setattr(convert, limit, value)
    shown = lines("PDF", pdf(["one", "two", "three"]))
    assert shown[0].startswith("[Only the start is here")
    assert "one" in shown
    assert "three" not in shown


def test_a_notebook_has_trimmed_outputs_and_no_base64():
    outputs = [
        {"output_type": "display_data", "data": {"image/png": "QUJD" * 500, "text/plain": ["<Figure>"]}},
        {"output_type": "stream", "text": [f"{number}\n" for number in range(1000)]},
        {"output_type": "error", "traceback": ["\x1b[31mKeyError\x1b[0m: 1"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": f"![](data:image/png;base64,{'QUJD' * 500})"},
        {"cell_type": "code", "execution_count": 7, "source": ["a = 1\n", "plot(a)"], "outputs": outputs},
    ]
    shown = lines("notebook", json.dumps({"cells": cells}).encode("utf-8-sig"))
    assert shown[:8] == [
        *("## Cell 1: markdown", "![](data:image/png;base64,…)"),
        *("## Cell 2: code [7]", "a = 1", "plot(a)", "### Output", "<Figure>", "[image/png left out]"),
    ]
    assert "[973 lines left out]" in shown
    assert shown[-1] == "KeyError: 1"


@pytest.mark.parametrize(
    "data",
    [
        png(30, 20),
        b"GIF89a\x1e\0\x14\0",
        b"\xff\xd8\xff\xe0\0\4ab\xff\xff\xc2\0\x11\x08\0\x14\0\x1e",
        b"RIFF\0\0\0\0WEBPVP8X" + bytes(8) + b"\x1d\0\0\x13\0\0",
        b"RIFF\0\0\0\0WEBPVP8L\0\0\0\0\x2f" + struct.pack("<I", 29 | 19 << 14),
        b"RIFF\0\0\0\0WEBPVP8 " + bytes(10) + b"\x1e\0\x14\0",
    ],
)
def test_an_images_size_comes_from_its_header(data):
    assert images.dimensions(data) == (30, 20)
    assert "damaged" in images.why_not_shown(data[:-9] if b"PNG" in data else data[:-2])
