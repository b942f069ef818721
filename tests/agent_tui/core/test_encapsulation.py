"""Front ends use the engine's own methods, and never the parts behind them."""

import ast
from dataclasses import fields
from pathlib import Path

import pytest

import agent_tui
from agent_tui.core.extension import Parts

PACKAGE = Path(agent_tui.__file__).parent
INSIDE = ("core", "wiring", "extensions", "telemetry")
PARTS = {field.name for field in fields(Parts)}


def reaches_inside(node):
    match node:
        case ast.ImportFrom(module="agent_tui.core.extension"):
            return True
        case ast.Attribute(value=ast.Attribute(attr="parts"), attr=name):
            return name in PARTS
        case ast.Attribute(value=ast.Call(func=ast.Attribute(attr="extension")), attr="parts"):
            return True
        case ast.Attribute(value=ast.Name(id=owner) | ast.Attribute(attr=owner), attr=name):
            return owner.endswith("engine") and (name == "parts" or name.startswith("_"))
    return False


def offending_lines(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if reaches_inside(node)})


def test_no_front_end_reaches_past_the_engine():
    files = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in INSIDE]
    assert files
    assert [f"{path}:{line}" for path in files for line in offending_lines(path.read_bytes())] == []


@pytest.mark.parametrize(
    "source",
    [
        "inner = host.engine.parts",
        "self._engine._journal.append(event)",
        "client.parts.config",
        "inner = engine.extension(Hooks).parts",
        "from agent_tui.core.extension import Extension",
    ],
)
def test_each_way_in_is_noticed(source):
    assert offending_lines(source) == [1]
