from copy import deepcopy

import pytest
from jsonschema import Draft202012Validator

from agent_tui.models.worker.parameters import repaired_tool
from tests.support.conversations import TOOLS

ANY_ARRAY = {"type": "array", "items": {}}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "array"}, ANY_ARRAY),
        ({"type": ["array", "null"], "items": True}, {"type": ["array", "null"], "items": {}}),
        (
            {"anyOf": [{"type": "array", "items": {"type": "array"}}]},
            {"anyOf": [ANY_ARRAY | {"items": ANY_ARRAY}]},
        ),
        (
            {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
            ANY_ARRAY | {"prefixItems": [{"type": "string"}], "maxItems": 1},
        ),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 9, "exclusiveMaximum": False}, {"maximum": 9}),
        ({"properties": {"a": {"required": True}}}, {"properties": {"a": {}}, "required": ["a"]}),
        ({"description": None, "required": None, "default": None}, {"default": None}),
        ({"default": {"type": "array"}}, {"default": {"type": "array"}}),
        (True, {}),
    ],
)
def test_a_schema_is_brought_into_the_form_that_providers_accept(given, sent):
    tool = {"name": "tag", "description": "", "parameters": {"properties": {"items": given}}}
    original = deepcopy(tool)
    schema = repaired_tool(tool)["parameters"]
    Draft202012Validator.check_schema(schema)
    assert schema == {"type": "object", "properties": {"items": sent}} and tool == original


def test_alternatives_at_the_top_move_into_the_description():
    schema = {"properties": {"a": {}, "b": {}}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    tool = repaired_tool({"name": "find", "description": "Finds.", "parameters": schema})
    assert "anyOf" not in tool["parameters"] and '"anyOf": [{"required": ["a"]}' in tool["description"]


def test_a_tool_without_arguments_gets_an_empty_object():
    assert repaired_tool({"name": "ping", "parameters": {}})["parameters"] == {
        "type": "object",
        "properties": {},
    }


def test_a_sound_tool_is_left_as_it_is():
    assert repaired_tool(TOOLS[0]) == TOOLS[0]
