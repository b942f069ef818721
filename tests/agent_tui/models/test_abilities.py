import pytest

from agent_tui.models.catalog import ServedModel, is_small


@pytest.mark.parametrize(
    "model",
    ["ollama/qwen3:8b", "groq/llama-3.1-8b-instant", "openai/SmolLM2-135M-Instruct", "ollama/gemma3n:e4b"],
)
def test_a_name_with_under_ten_billion_parameters_is_small(model):
    assert is_small(model)


@pytest.mark.parametrize(
    "model",
    [
        "anthropic/claude-haiku-5-5",
        "groq/openai/gpt-oss-120b",
        "ollama/qwen3:30b-a3b",
        "mistral/open-mixtral-8x7b",
        "openai/qwen2.5-14b-instruct-1m",
        "openai/deploy-3f9b",
    ],
)
def test_other_names_are_not(model):
    assert not is_small(model)


def test_the_servers_count_comes_before_the_name():
    assert is_small("openai/ours", ServedModel("llama_cpp/m", parameters=3 * 10**9))
    assert not is_small("openai/ours-3b", ServedModel("llama_cpp/m", parameters=32 * 10**9))
