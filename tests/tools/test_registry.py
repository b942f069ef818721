import json

import pytest

from agent_tui_tools.base import ToolError
from agent_tui_tools.registry import Registry

registry = Registry.built_in()


def test_the_declared_schemas_are_small_and_plain():
    assert len(json.dumps(registry.schemas([]))) < 4500
    everything = json.dumps(registry.schemas(registry.names))
    assert not [word for word in ("$ref", "$defs", "anyOf", '"title"', '"default"') if word in everything]


async def test_a_tool_on_demand_is_listed_by_name_and_declared_after_the_others(tools):
    always = registry.schemas([])
    assert "git_commit" in always[-1]["description"]
    assert (await tools.call("get_tool_schema", name="git_commit")).details == {"declare": "git_commit"}
    *same, added = registry.schemas(["git_commit", "shell", "gone", "git_commit"])
    assert same == always
    assert added["parameters"]["properties"]["branch"]["type"] == "string"


BAD_CALLS = {
    "cut off": ('{"command": "touch ran', "not valid JSON"),
    "two objects": ('{"command": "a"}{"command": "b"}', "not valid JSON"),
    "half a surrogate pair": (r'{"command": "\ud83d"}', "not valid JSON"),
    "not a number": ('{"command": "a", "timeout": NaN}', "not valid JSON"),
    "nested without end": ("[" * 100_000, "Nothing was run"),
    "a list": ('["ls"]', "one JSON object"),
    "a wrong name": ('{"cmd": "ls"}', "command: Field required; cmd: Extra inputs"),
    "a wrong type": ('{"command": 3}', "command: Input should be a valid string"),
    "null for a required one": ('{"command": null}', "command: Input should be a valid string"),
    "empty": ("", "command: Field required"),
    "null": ("null", "command: Field required"),
}


@pytest.mark.parametrize(("arguments", "message"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_arguments_bring_the_error_and_the_schema(arguments, message):
    with pytest.raises(ToolError) as caught:
        registry.parse("shell", arguments)
    assert message in str(caught.value)
    assert json.dumps(registry.schema("shell")["parameters"]) in str(caught.value)


def test_an_unknown_tool_brings_the_nearest():
    with pytest.raises(ToolError, match=r"Did you mean read_file\? It takes: .*offset"):
        registry.parse("Read", "{}")


def test_slips_with_one_clear_meaning_are_accepted():
    tool = registry.parse("shell", '{"command": "a\nb", "timeout": "5", "background": null}')
    assert (tool.command, tool.timeout, tool.background) == ("a\nb", 5, False)


async def test_the_plan_is_handed_to_the_interface(tools):
    steps = [{"text": "Look", "status": "done"}, {"text": "Fix", "status": "in_progress"}]
    result = await tools.call("update_plan", steps=steps)
    assert result.details["plan"] == [{"text": "Look", "status": "done"}, steps[1]]
    assert "steps.0.status" in await tools.error("update_plan", steps=[{"text": "a", "status": "maybe"}])
