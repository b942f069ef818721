import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui.models.protocol import Reply
from agent_tui.models.worker.history import valid_arguments
from agent_tui.models.worker.text_protocol import hiding_calls, read_calls

LS = '<tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>'
READ = ("shell", '{"command": "ls"}')


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"{LS}\n{LS}", [READ, READ]),
        (LS.removesuffix("</tool_call>"), [READ]),
        (LS.replace(">{", ">\n```json\n{"), [READ]),
        (LS.replace("arguments", "parameters"), [READ]),
        ('<tool_call>{"name": "shell", "command": "ls"}', [READ]),
        (LS.replace('"ls"', '"echo </tool_call>"'), [("shell", '{"command": "echo </tool_call>"}')]),
        (LS.replace('"ls"', '"a\nb"'), [("shell", '{"command": "a\\nb"}')]),
        (f'{LS}<tool_result name="shell">imagined</tool_result>{LS}', [READ]),
        ("The <tool_call> tag opens a call.", []),
    ],
)
def test_calls_are_read_from_text(text, calls):
    assert [(call.name, call.arguments) for call in read_calls(Reply(text=text)).calls] == calls


def test_a_call_that_was_cut_is_never_valid():
    for length in range(len("<tool_call>"), LS.index("}}") + 2):
        (call,) = read_calls(Reply(text=LS[:length], finish="length")).calls
        with pytest.raises(ValueError):
            json.loads(call.arguments)


@pytest.mark.parametrize("size", [1, 2, 5, 200])
def test_calls_are_kept_out_of_the_streamed_text(size):
    shown = []
    forward = hiding_calls(lambda kind, text: shown.append(text))
    text = f"If a <b and <tool> {LS} done"
    for start in range(0, len(text), size):
        forward("text", text[start : start + size])
    assert "".join(shown) == "If a <b and <tool> "


@given(st.text(st.characters(codec=None)) | st.text('{}[]":, \\ud8Na0'))
def test_any_arguments_go_back_as_a_json_object(arguments):
    assert isinstance(json.loads(valid_arguments(arguments).encode()), dict)
