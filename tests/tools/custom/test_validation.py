"""The checks that come before approval. The rest needs a sandbox: see the extension's tests."""

from dataclasses import replace

import pytest

from agent_tui.extensions.custom_tools.extension import CreateTool, CustomTools
from agent_tui_sandboxes.secrets.redaction import MARK
from tests.support.custom_tools import COUNT_WORDS
from tests.support.tools import SECRET


class NoCustomTools(CustomTools):
    is_isolated = True

    def __init__(self):
        pass

    def may_replace(self, name):
        return False

    def holds_secret(self, text):
        return SECRET in text

    def accept(self, definition):
        raise AssertionError("nothing is run here")


@pytest.fixture(autouse=True)
def create_tool(tools):
    tools.registry.add(CreateTool)
    plain = tools.context
    tools.context = lambda: replace(plain(), services=[NoCustomTools()])


def taking(text):
    return {"parameters": {"type": "object", "properties": {"text": text}, "required": ["text"]}}


FAULTS = {
    "a built-in's name": ({"name": "grep"}, "taken"),
    "a rule's name": ({"name": "net"}, "taken"),
    "a server's name": ({"name": "mcp__hub__x"}, "snake_case"),
    "a path for a name": ({"name": "../x"}, "snake_case"),
    "a long name": ({"name": "x" * 49}, "48 characters"),
    "no description": ({"description": " "}, "is empty"),
    "a long source": ({"source": "#" * 20_000}, "may have 20,000"),
    "bad syntax": ({"source": "\ndef run(:"}, "`source` has a syntax error in line 2"),
    "a stray return": ({"test": "return 1"}, "`test` has a syntax error"),
    "a NUL": ({"source": "\0"}, "`source`"),
    "deep nesting": ({"source": "-" * 15_000 + "1"}, "`source`"),
    "no entry point": ({"source": "def main(text): ..."}, "one top-level `def run"),
    "an async entry point": ({"source": "async def run(text): ..."}, "not async"),
    "a parameter missing": ({"source": "def run(): ..."}, "does not take text"),
    "a parameter too many": ({"source": "def run(text, *, limit): ..."}, "needs limit"),
    "positional only": ({"source": "def run(text, /): ..."}, "positional-only"),
    "not JSON": ({"parameters": "{"}, "not valid JSON"),
    "not an object": ({"parameters": "[]"}, "one JSON object"),
    "not a schema": (taking({"type": "str"}), "not a valid JSON schema: properties.text.type"),
    "a schema of a string": ({"parameters": {"type": "string"}}, '"type": "object"'),
    "an array of anything": (taking({"type": "array"}), "parameters.text.items` needs one `type`"),
    "a reference": (taking({"type": "string", "$ref": "#"}), "uses $ref"),
    "a bad pattern": (taking({"type": "string", "pattern": "("}), "not a regular expression"),
    "an unknown requirement": ({"parameters": {"type": "object", "required": ["x"]}}, "requires x"),
    "a redaction mark": ({"description": MARK}, "redaction mark"),
    "a secret": ({"source": f"def run(text): return '{SECRET}'"}, "holds a secret"),
    "a test without a call": ({"test": "x = 1\nassert x"}, "never calls"),
    "a test without an assertion": ({"test": "run(text='a')\nassert 1 == 1"}, "must `assert`"),
    "a test of its own run": ({"test": "def run(): return 1\nassert run()"}, "must not define"),
}


@pytest.mark.parametrize(("changes", "message"), FAULTS.values(), ids=FAULTS)
async def test_a_faulty_tool_is_refused_before_anyone_is_asked(tools, changes, message):
    assert message in await tools.error("create_tool", **COUNT_WORDS | changes)


@pytest.mark.parametrize("signature", ["text", "text, limit=3", "*, text", "**given"])
async def test_a_sound_tool_is_shown_whole_and_not_run(tools, signature):
    source = f"open({str(tools.root / 'ran')!r}, 'w')\ndef run({signature}): ..."
    _, prepared = await tools.prepare("create_tool", **COUNT_WORDS | {"source": source})
    for line in (*source.splitlines(), COUNT_WORDS["test"].strip()):
        assert f"\n+{line}\n" in prepared.diff
    assert COUNT_WORDS["description"] in prepared.diff
    assert prepared.needs[0].kind == "confirm"
    assert not (tools.root / "ran").exists()
