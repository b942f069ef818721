import json
import os

import pytest

from agent_tui_sandboxes.readers import documents
from tests.support.documents import pdf, png, xlsx


async def test_a_document_is_paged_like_text_and_read_anew_once_it_changes(tools):
    tools.write({"Q1 costs.XLSX": xlsx(A=[[f"item {number}"] for number in range(1, 51)])})
    text = await tools.text("read_file", path="Q1 costs.XLSX", offset=4, limit=2)
    assert "item 2 |" in text
    assert "[Lines 4-5 of 52. Go on with offset=6.]" in text
    assert "item 50" in await tools.text("read_file", path="Q1 costs.XLSX", offset=-1)
    tools.write({"Q1 costs.XLSX": xlsx(A=[["other"]])})
    assert "other" in await tools.text("read_file", path="Q1 costs.XLSX")


async def test_reading_a_document_is_not_knowing_its_bytes(tools):
    tools.write({"report": pdf(["Profit rose"])})
    assert "Profit rose" in await tools.text("read_file", path="report")
    assert not tools.seen
    assert "not read all" in await tools.error("write_file", path="report", content="Profit fell")


async def test_a_notebook_is_edited_through_its_json(tools):
    tools.write({"n.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": ['a = "x"']}]}, indent=1)})
    view = await tools.text("read_file", path="n.ipynb")
    assert 'a = "x"' in view
    assert "raw=true" in view
    assert "not read all" in await tools.error("write_file", path="n.ipynb", content="{}")
    assert r"a = \"x\"" in await tools.text("read_file", path="n.ipynb", raw=True)
    await tools.call("edit_file", path="n.ipynb", old_string=r"\"x\"", new_string="2")
    assert "a = 2" in await tools.text("read_file", path="n.ipynb")


async def test_what_only_has_a_documents_name_is_read_as_text(tools):
    tools.write({"n.ipynb": "<<<<<<< HEAD\n{}", "lfs.pdf": "oid sha256:12"})
    text = await tools.text("read_file", path="n.ipynb")
    assert "<<<<<<< HEAD" in text
    assert "damaged" in text
    assert "oid sha256" in await tools.text("read_file", path="lfs.pdf")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
async def test_a_csv_stays_exact_and_editable(tools, codec):
    table = 'name;price\r\n"Café; noir";1,50\r\n'
    tools.write({"t.csv": table.encode(codec)})
    assert '"Café; noir";1,50' in await tools.text("read_file", path="t.csv")
    await tools.call("edit_file", path="t.csv", old_string="1,50", new_string="2,00")
    assert tools.read("t.csv") == table.replace("1,50", "2,00").encode(codec)


async def test_documents_are_confined_and_limited(tools, tmp_path):
    (tmp_path / "outside.pdf").write_bytes(pdf(["private"]))
    (tools.root / "link.pdf").symlink_to(tmp_path / "outside.pdf")
    tools.write({".env": png(), "locked.xlsx": b"\xd0\xcf\x11\xe0", "big.pdf": "%PDF-", "wide": png(8001, 1)})
    os.truncate(tools.root / "big.pdf", documents.MAX_DOCUMENT_BYTES + 1)
    assert "outside the workspace" in await tools.error("read_file", path="link.pdf")
    assert "hidden" in await tools.error("read_file", path=".env")
    assert "encrypted" in await tools.error("read_file", path="locked.xlsx")
    assert "over the 50 MB" in await tools.error("read_file", path="big.pdf")
    assert "8001x1 pixels" in await tools.error("read_file", path="wide")
