import pytest

from agent_tui.models.protocol import Message, ModelError, Request
from agent_tui.models.scripted import ScriptedModel, call, say


async def test_the_script_is_followed_and_then_runs_out():
    async def echo(request):
        return say(request.messages[-1].text)

    model = ScriptedModel([call("shell", command="ls"), ModelError("server", "down"), echo])
    request = Request("scripted", [Message("user", "Two  words")])
    words = []

    async def ask():
        return await model.complete(request, lambda kind, text: words.append(text))

    first = await ask()
    with pytest.raises(ModelError):
        await ask()
    await ask()
    await ask()

    assert first.calls[0].arguments == '{"command": "ls"}' and first.usage.output_tokens > 0
    assert words == ["Two  ", "words", "Finished."] and len(model.requests) == 4
