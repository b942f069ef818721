"""How litellm is loaded: with the OpenAI SDK's types on demand, and without its tokenizers."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from agent_tui.models.worker.lazy_types import reexports
from agent_tui.testbed import Tokens, say

STILL_APPLIES = """
import sys
from agent_tui.models.worker import lazy_types
lazy_types.import_with_lazy_types("agent_tui.models.worker.server")
import openai.types.beta

assert "openai.types.beta.beta_response" not in sys.modules
for package in map(sys.modules.get, lazy_types.PACKAGES):
    assert "__getattr__" in vars(package) and not hasattr(package, "Absent")
    assert all(getattr(package, name) is not None for name in package.__all__[::25])
"""


def test_the_installed_sdk_loads_its_types_lazily():
    offline = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    environment = os.environ | offline | {"LITELLM_MODE": "PRODUCTION"}
    subprocess.run([sys.executable, "-c", STILL_APPLIES], env=environment, check=True)


def test_a_package_that_does_more_than_re_export_types_is_run_as_it_is():
    assert reexports(b"from .a import A as B") == {"B": (".a", "A")}
    for source in (
        b"from .a import *",
        b"from . import a",
        b"from ..a import A",
        b"from .a import a",
        b"A = 1",
    ):
        assert reexports(source) is None


def test_an_sdk_that_cannot_load_lazily_is_loaded_in_the_usual_way(tmp_path):
    (tmp_path / "openai/types").mkdir(parents=True)
    (tmp_path / "openai/__init__.py").write_text("from . import types; vars(types)['Kind']")
    (tmp_path / "openai/types/__init__.py").write_text("from .kind import Kind")
    (tmp_path / "openai/types/kind.py").write_text("Kind = 'loaded'")
    script = "from agent_tui.models.worker.lazy_types import *; "
    script += "print(import_with_lazy_types('openai').types.Kind)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"loaded\n"


@pytest.mark.asyncio(loop_scope="session")
async def test_what_a_provider_leaves_uncounted_is_estimated_without_a_tokenizer(talk):
    answer = say("x" * 40, reasoning="y" * 80)
    thought = await talk.ask("anthropic", replace(answer, tokens=Tokens(900, 50)))
    uncounted = await talk.ask("openai", replace(answer, tokens=Tokens(900, 0)))
    assert (thought.usage.output_tokens, thought.usage.reasoning_tokens) == (50, 20)
    assert uncounted.usage.output_tokens == 30
