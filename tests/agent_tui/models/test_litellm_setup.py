"""What leans on the insides of litellm and the OpenAI SDK applies, and is left out where it may not."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from agent_tui.models.worker.lazy_types import passed_on
from agent_tui.testbed import Tokens, say

STILL_APPLIES = """
import asyncio, sys
from agent_tui.models.worker import lazy_types, release
tuning = lazy_types.import_sparingly("agent_tui.models.worker.litellm_setup")
import litellm, openai.types.beta

assert "openai.types.beta.beta_response" not in sys.modules
for package in map(sys.modules.get, lazy_types.PACKAGES):
    assert "__getattr__" in vars(package) and not hasattr(package, "Absent")
    assert all(getattr(package, name) is not None for name in package.__all__[::25])

def spared():
    tuning.tune()
    return {getattr(*tuning.locate(module, path)) is stand_in for module, path, stand_in in tuning.SPARED}

tested, release.TESTED = release.TESTED, "another"
assert spared() == {False}
release.TESTED = tested
release.is_tested.cache_clear()
assert spared() == {True}, "With a new litellm, set release.TESTED, and keep it if the models' tests pass."

class Watching(tuning.Executor):
    def submit(self, work):
        print(tuning._only_prepares(work))
        return super().submit(work)

async def main():
    asyncio.get_running_loop().set_default_executor(Watching())
    for model in ("openai/any", "azure/any"):
        messages = [{"role": "user", "content": "Hi."}]
        await litellm.acompletion(model, messages, mock_response="Hi.", stream=True)

asyncio.run(main())
"""


def test_each_short_cut_applies_to_the_installed_litellm():
    offline = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    environment = os.environ | offline | {"LITELLM_MODE": "PRODUCTION"}
    printed = subprocess.check_output([sys.executable, "-c", STILL_APPLIES], env=environment, text=True)
    assert printed.split() == ["True", "False"]


def test_a_package_that_does_more_than_pass_on_types_is_run_as_it_is():
    assert passed_on(b"from .a import A as B") == {"B": (".a", "A")}
    for source in (
        b"from .a import *",
        b"from . import a",
        b"from ..a import A",
        b"from .a import a",
        b"A = 1",
    ):
        assert passed_on(source) is None


def test_an_sdk_that_cannot_load_lazily_is_loaded_in_the_usual_way(tmp_path):
    (tmp_path / "openai/types").mkdir(parents=True)
    (tmp_path / "openai/__init__.py").write_text("from . import types; vars(types)['Kind']")
    (tmp_path / "openai/types/__init__.py").write_text("from .kind import Kind")
    (tmp_path / "openai/types/kind.py").write_text("Kind = 'loaded'")
    script = "from agent_tui.models.worker.lazy_types import *; print(import_sparingly('openai').types.Kind)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"loaded\n"


@pytest.mark.asyncio(loop_scope="session")
async def test_what_a_provider_leaves_uncounted_is_estimated_without_a_tokenizer(talk):
    answer = say("x" * 40, reasoning="y" * 80)
    thought = await talk.ask("anthropic", replace(answer, tokens=Tokens(900, 50)))
    uncounted = await talk.ask("openai", replace(answer, tokens=Tokens(900, 0)))
    assert (thought.usage.output_tokens, thought.usage.reasoning_tokens) == (50, 20)
    assert uncounted.usage.output_tokens == 30
