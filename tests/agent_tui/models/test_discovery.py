import pytest

from agent_tui.models.catalog import ServedModel
from agent_tui.models.discovery import discover, missing_key, served_model
from agent_tui.models.providers import PROVIDERS, fast_model, local_address


@pytest.fixture(autouse=True)
def only_our_servers(provider, monkeypatch):
    for known in PROVIDERS:
        for name in (
            *known.other_variables,
            f"{known.name.upper()}_API_BASE",
            f"{known.name.upper()}_BASE_URL",
        ):
            monkeypatch.delenv(name, raising=False)
    for name in ("OLLAMA_API_BASE", "OLLAMA_HOST", "LM_STUDIO_API_BASE", "LLAMA_CPP_API_BASE"):
        monkeypatch.setenv(name, provider.url)


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}, "anthropic"),
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": " "}, "openai"),
        ({"GOOGLE_API_KEY": "k"}, "gemini"),
        ({"AZURE_API_KEY": "k", "AZURE_API_BASE": "https://ours.example.org"}, "azure"),
        ({"AZURE_API_KEY": "k"}, None),
        ({"AWS_ACCESS_KEY_ID": "k"}, None),
    ],
)
async def test_the_first_provider_with_a_key_is_chosen(monkeypatch, variables, chosen):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    choice = await discover()
    assert (choice and choice.model.split("/")[0]) == chosen


async def test_ollama_offers_its_first_model_with_tools(provider):
    abilities = {"embed": ["embedding"], "chat": ["completion"], "coder:latest": ["completion", "tools"]}
    provider.pages["/api/tags"] = {"models": [{"name": name} for name in abilities]}
    provider.pages["/api/show"] = lambda asked: {
        "capabilities": abilities[asked["model"]],
        "model_info": {"llama.context_length": 16_384},
    }
    choice = await discover()
    assert (choice.model, choice.served.context_window) == ("ollama/coder:latest", 16_384)
    assert await served_model("ollama/coder") == choice.served
    assert await served_model("openai/coder") is None


async def test_lm_studio_offers_the_model_that_is_loaded(provider):
    loaded = {"id": "qwen/big", "type": "llm", "state": "loaded", "loaded_context_length": 8192}
    provider.pages["/api/v0/models"] = {"data": [{"id": "idle", "type": "llm"}, loaded]}
    choice = await discover()
    assert (choice.model, choice.served.context_window) == ("lm_studio/qwen/big", 8192)


async def test_llama_cpp_offers_its_model_and_window(provider):
    provider.pages["/v1/models"] = {"data": [{"id": "small.gguf", "owned_by": "llamacpp"}]}
    provider.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}}
    choice = await discover()
    assert (choice.model, choice.served.context_window) == ("llama_cpp/small.gguf", 4096)


async def test_a_compatible_server_on_this_machine_is_asked_what_its_model_can_do(provider):
    entry = {"id": "m.gguf", "owned_by": "llamacpp", "meta": {"n_params": 3_075_098_624}}
    provider.pages["/v1/models"] = {"data": [entry]}
    provider.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 16_384},
        "chat_template_caps": {"supports_tool_calls": False},
    }
    served = await served_model("openai/any-name", f"{provider.url}/v1")
    assert served == ServedModel("llama_cpp/m.gguf", 16_384, tools=False, parameters=3_075_098_624)


async def test_vllm_states_the_window_of_the_named_model(provider):
    entries = [
        {"id": name, "owned_by": "vllm", "max_model_len": len(name) * 1000} for name in ("one", "other")
    ]
    provider.pages["/v1/models"] = {"data": entries}
    assert (await served_model("openai/other", f"{provider.url}/v1")).context_window == 5000
    assert await served_model("openai/absent", f"{provider.url}/v1") is None


async def test_a_gateway_is_not_taken_for_a_local_server(provider):
    provider.pages["/v1/models"] = {"data": [{"id": "gpt-4o", "owned_by": "openai"}]}
    assert await served_model("openai/gpt-4o", f"{provider.url}/v1") is None


@pytest.mark.parametrize(
    "page", ["a web page", [], {"models": [1], "data": [{"id": "x", "owned_by": "other"}]}]
)
async def test_another_program_on_the_port_is_passed_over(provider, page):
    provider.pages = dict.fromkeys(["/api/tags", "/api/v0/models", "/v1/models", "/props"], page)
    assert await discover() is None


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("box", "http://box:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box/v1/", "https://box"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, given, address):
    monkeypatch.delenv("OLLAMA_API_BASE")
    monkeypatch.setenv("OLLAMA_HOST", given)
    assert local_address("ollama") == address


def test_a_missing_key_is_named_with_its_fix():
    assert "OPENAI_API_KEY" in missing_key("gpt-4o") and "agent-tui login openai" in missing_key("gpt-4o")
    assert "AZURE_API_BASE" in missing_key("azure/gpt-4o")
    assert missing_key("openai/any", "http://127.0.0.1:9/v1") is None
    assert missing_key("ollama/qwen3") is None


def test_the_fast_model_stays_with_the_provider():
    assert fast_model("claude-opus-5") == PROVIDERS[0].fast_model
    assert [fast_model(name) for name in ("ollama/qwen3", "azure/ours")] == ["ollama/qwen3", "azure/ours"]
