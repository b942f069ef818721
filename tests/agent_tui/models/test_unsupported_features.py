"""One part that a provider refuses does not end a session."""

import base64

import pytest

from agent_tui.models.protocol import Image, Message, ModelError
from agent_tui.testbed import Answer, fail, say, sh
from agent_tui.testbed.provider_streams import sse
from tests.support.conversations import TOOLS

pytestmark = pytest.mark.asyncio(loop_scope="session")

GOOD, BAD, WORSE = (Image("image/png", b"\x89PNG\r\n\x1a\n" + bytes([n]) * 28) for n in range(3))
WITH_MCP = [*TOOLS, *({**TOOLS[0], "name": f"mcp__notes__{name}"} for name in ("bad", "good"))]
NEEDS_RESPONSES = fail(
    400,
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)


def holds(request, image):
    return base64.b64encode(image.data).decode() in request.text


@pytest.mark.parametrize(
    ("wire", "refusal"),
    [
        ("openai", fail(400, "The image data you provided does not represent a valid image.")),
        ("responses", fail(400, "Invalid value.")),
        ("anthropic", fail(400, "Could not process image")),
        ("gemini", fail(400, "Request contains an invalid argument.")),
        ("bedrock", fail(400, "The model returned the following errors: no")),
        ("llama_cpp", fail(500, "Failed to load image or audio file")),
    ],
)
async def test_only_the_damaged_image_is_left_out_whatever_the_wording(talk, wire, refusal):
    talk.add("See these.", images=[BAD, GOOD])
    notices = await talk.insist(wire, lambda request: holds(request, BAD) and refusal)
    assert holds(talk.sent, GOOD) and "provider refused it" in talk.sent.text
    assert notices[-1].startswith("Asking again without an image (image/png")

    talk.add("Go on.")
    assert await talk.insist(wire, lambda request: holds(request, BAD) and refusal) == []


async def test_a_resumed_session_keeps_a_new_image_beside_old_damaged_ones(talk):
    talk.messages += [Message("user", "Old.", [BAD, WORSE]), Message("assistant", "I cannot see them.")]
    talk.add("New.", images=[GOOD])
    await talk.insist("openai", lambda it: (holds(it, BAD) or holds(it, WORSE)) and fail(400, "No."))
    assert holds(talk.sent, GOOD)


async def test_an_image_is_suspected_after_three_bare_server_errors(talk):
    talk.add("See.", images=[BAD])
    kinds = [(await talk.fault("openai", fail(500, "Oops"))).kind for _ in range(3)]
    await talk.ask("openai")
    assert kinds == ["server", "server", "adjusted"] and not holds(talk.sent, BAD)


async def test_nothing_stays_left_out_after_a_refusal_with_another_cause(talk):
    talk.add("See.", images=[GOOD])
    with pytest.raises(ModelError, match="Not today") as caught:
        await talk.insist("openai", lambda _: fail(400, "Not today"), tools=WITH_MCP)
    await talk.ask("openai", tools=WITH_MCP)
    assert caught.value.kind == "request" and holds(talk.sent, GOOD) and len(talk.sent.tools) == 3


async def test_a_refusal_with_nothing_to_leave_out_takes_one_request(talk):
    assert (await talk.fault("anthropic", fail(400, "Not today"))).kind == "request"
    assert len(talk.provider.requests) == 1


@pytest.mark.parametrize(
    ("wire", "wording", "attempts"),
    [
        ("openai", "Invalid schema for function 'mcp__notes__bad': 'x' is not a regex.", 1),
        ("anthropic", "tools.1.custom.input_schema: JSON schema is invalid.", 1),
        ("gemini", "Unknown name at 'tools[0].function_declarations[1].parameters'", 1),
        ("bedrock", "The json schema definition at toolConfig.tools.1.toolSpec.inputSchema is invalid.", 1),
        ("openrouter", "Provider returned error", 2),
    ],
)
async def test_only_the_tool_with_a_refused_schema_is_left_out(talk, wire, wording, attempts):
    notices = await talk.insist(
        wire, lambda request: "mcp__notes__bad" in request.tools and fail(400, wording), tools=WITH_MCP
    )
    assert talk.sent.tools == ["shell", "mcp__notes__good"] and "do without them" in talk.sent.text
    assert len(notices) == attempts and "without the tool mcp__notes__bad" in notices[-1]


async def test_two_bad_parts_are_both_left_out(talk):
    talk.add("See.", images=[BAD])
    await talk.insist(
        "openai",
        lambda it: (holds(it, BAD) or "mcp__notes__bad" in it.tools) and fail(400, "No."),
        tools=WITH_MCP,
    )
    assert "shell" in talk.sent.tools


async def test_a_schema_is_repaired_before_it_is_sent(talk):
    tags = {"name": "tag", "description": "Tags.", "parameters": {"properties": {"tags": {"type": "array"}}}}
    await talk.ask("openai", tools=[tags])
    assert talk.sent.body["tools"][0]["function"]["parameters"]["properties"]["tags"]["items"] == {}


@pytest.mark.parametrize(
    ("wire", "refusal"),
    [
        (
            "responses",
            fail(400, "Item 'rs_1' of type 'reasoning' was provided without its required following item."),
        ),
        ("responses", fail(404, "Item with id 'rs_1' not found.")),
        ("gemini", fail(400, "Request contains an invalid argument.")),
        ("anthropic", fail(400, "messages.1.content.0: unheard of")),
    ],
)
async def test_refused_reasoning_is_left_out_and_its_calls_stay(talk, wire, refusal):
    await talk.ask(wire, Answer(calls=sh("ls").calls, reasoning="Hm.", signature="c2lnbmVk"))
    notices = await talk.insist(wire, lambda request: "c2lnbmVk" in request.text and refusal)
    assert "without the earlier reasoning" in notices[0] and len(talk.sent.results) == 1


async def test_a_reasoning_item_is_never_sent_last_or_without_its_content(talk):
    text = [{"type": "output_text", "text": "Done.", "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": text}
    trailing = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"}
    response = {"id": "r", "object": "response", "created_at": 1, "output": [message, trailing]}
    where = {"output_index": 0, "item_id": "msg_1", "content_index": 0}
    events = [
        {"type": "response.output_text.delta", "delta": "Done."} | where,
        {"type": "response.completed", "response": response | {"status": "completed"}},
    ]
    await talk.ask("responses", Answer(body=b"".join(map(sse, events))))
    talk.add("Again.")
    await talk.ask("responses", say("Again.", reasoning="Not encrypted."))
    talk.add("And again.")
    await talk.ask("responses")
    kinds = [part.kind for part in talk.sent.parts]
    assert kinds[-5:] == ["thinking", "assistant", "user", "assistant", "user"]


@pytest.mark.parametrize(
    ("wire", "fields", "wording", "gone", "kept"),
    [
        ("openai", {"session": "s1"}, "Unrecognized argument: prompt_cache_key", "prompt_cache_key", "shell"),
        ("responses", {}, "You must be verified to generate reasoning summaries.", '"summary"', '"effort"'),
        ("anthropic", {}, "thinking: Extra inputs are not permitted", '"thinking"', "shell"),
        (
            "azure",
            {"model": "azure/mine", "max_output_tokens": 500},
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            '"max_tokens"',
            '"max_completion_tokens": 500',
        ),
    ],
)
async def test_a_refused_option_is_dropped_alone(talk, wire, fields, wording, gone, kept):
    notices = await talk.insist(wire, lambda request: gone in request.text and fail(400, wording), **fields)
    assert len(notices) == 1 and kept in talk.sent.text


@pytest.mark.parametrize("effort", [None, "medium"])
@pytest.mark.parametrize("wire", ["openai", "azure"])
async def test_the_default_model_works_with_chat_completions_alone(talk, wire, effort):
    fields = {"model": f"{wire}/gpt-6.2-sol", "effort": effort}
    await talk.insist(wire, lambda it: it.wire == "responses" and fail(404, "Resource not found"), **fields)
    assert (talk.sent.wire, talk.sent.tools) == ("chat", ["shell"])
    assert talk.sent.body.get("reasoning_effort") == effort


@pytest.mark.parametrize(("wire", "name"), [("openai", "openai/gpt-6.2-sol"), ("azure", "azure/mine")])
async def test_a_model_that_takes_tools_only_in_responses_moves_there(talk, wire, name):
    await talk.insist(wire, lambda it: it.wire == "chat" and NEEDS_RESPONSES, model=name, effort="high")
    assert talk.sent.body["reasoning"] == {"effort": "high", "summary": "auto"}
    assert talk.sent.body["include"] == ["reasoning.encrypted_content"]


async def test_with_neither_api_reasoning_goes_off_or_tools_go_into_text(talk):
    def gateway(request):
        if request.wire == "responses":
            return fail(404, "Not found")
        return request.body.get("reasoning_effort") != "none" and NEEDS_RESPONSES

    await talk.insist("openai", gateway, model="openai/gpt-6-luna", effort="high")
    assert talk.sent.tools == ["shell"]
    with pytest.raises(ModelError) as caught:
        await talk.insist("openai", gateway, model="openai/gpt-6.2-sol")
    assert caught.value.kind == "no_tools"


async def test_a_missing_azure_deployment_is_named(talk):
    missing = fail(404, "The API deployment for this resource does not exist.", "DeploymentNotFound")
    fault = await talk.fault("azure", missing, model="azure/gpt-6.2-sol")
    assert fault.kind == "request" and "azure/DEPLOYMENT" in str(fault)
