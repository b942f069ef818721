"""Opt-in: set TEST_LLAMA_SERVER to the URL of a llama-server whose chat template has tool calls."""

import json
import os

import pytest

from agent_tui.models.discovery import served_model
from agent_tui.models.local_servers import served_models
from agent_tui.models.protocol import Message, ModelError, Request

URL = os.environ.get("TEST_LLAMA_SERVER")
pytestmark = [
    pytest.mark.skipif(not URL, reason="opt-in: TEST_LLAMA_SERVER does not name a llama-server"),
    pytest.mark.asyncio(loop_scope="session"),
]

PATH = {"type": "string", "enum": ["README.md", "setup.py"]}
READ_FILE = {
    "name": "read_file",
    "description": "Read a file",
    "parameters": {"type": "object", "properties": {"path": PATH}, "required": ["path"]},
}


async def ask(model, *messages):
    name = served_models("llama_cpp", URL)[0].model
    request = Request(name, messages, [READ_FILE], max_output_tokens=48, api_base=URL)
    return await model.complete(request, lambda kind, text: None)


async def test_a_real_server_streams_a_tool_call_and_takes_its_result(model):
    question = Message("user", "Read the file README.md")
    reply = await ask(model, question)
    call = reply.calls[0]
    assert (call.name, json.loads(call.arguments)) == ("read_file", {"path": "README.md"})
    assert not reply.estimated

    called = Message("assistant", reply.text, calls=[call])
    later = await ask(model, question, called, Message("tool", "# Sample", call=call))
    assert later.usage.input_tokens > reply.usage.input_tokens
    assert later.usage.cached_tokens > 0


async def test_a_real_server_states_its_window_and_reports_an_overflow(model):
    window = (await served_model("llama_cpp/any", URL)).context_window
    with pytest.raises(ModelError) as caught:
        await ask(model, Message("user", "seven 7 " * window))
    assert caught.value.kind == "overflow"
