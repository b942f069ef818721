import json

from hypothesis import given
from hypothesis import strategies as st

from agent_tui.models.worker.history import valid_arguments


@given(st.text(st.characters(codec=None)) | st.text('{}[]":, \\ud8Na0'))
def test_any_arguments_go_back_as_a_json_object(arguments):
    assert isinstance(json.loads(valid_arguments(arguments).encode()), dict)
