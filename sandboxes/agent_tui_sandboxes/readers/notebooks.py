"""A Jupyter notebook's cells, with their outputs trimmed and without encoded images."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import SandboxError
from ..files.pages import clip_line

OUTPUT_LINES = 30
_OUTPUT_WIDTH = 300
_TEXT_TYPES = ("text/plain", "text/markdown")
_ENCODED = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def lines(data: bytes) -> Iterator[str]:
    notebook = json.loads(data)
    if "cells" not in notebook:
        raise SandboxError("It has no `cells`, so it is not in notebook format 4.")
    for number, cell in enumerate(notebook["cells"], 1):
        count = f" [{cell['execution_count']}]" if cell.get("execution_count") else ""
        yield f"## Cell {number}: {cell['cell_type']}{count}"
        yield _text(cell.get("source", ""))
        if outputs := cell.get("outputs"):
            yield "### Output"
            yield from _trimmed([line for output in outputs for line in _output(output).splitlines()])


def _output(output: Mapping[str, Any]) -> str:
    if output.get("output_type") == "error":
        return _text("\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"]))
    if "text" in output:
        return _text(output["text"])
    forms = output.get("data", {})
    text = next(([_text(forms[kind])] for kind in _TEXT_TYPES if kind in forms), [])
    others = [f"[{kind} left out]" for kind in forms if kind.startswith("image/") or not text]
    return "\n".join(text + others)


def _text(pieces: str | list[str]) -> str:
    return _ENCODED.sub("…", _COLOUR.sub("", "".join(pieces)))


def _trimmed(output: list[str]) -> list[str]:
    half = OUTPUT_LINES // 2
    if len(output) > OUTPUT_LINES:
        output = [*output[:half], f"[{len(output) - OUTPUT_LINES:,} lines left out]", *output[-half:]]
    return [clip_line(line, width=_OUTPUT_WIDTH) for line in output]
