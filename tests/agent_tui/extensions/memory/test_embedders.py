"""The real embedders: litellm over HTTP, and the local model in its process."""

import asyncio
import json
import math
import os
import signal

import pytest

from agent_tui.models.client import ModelProcess
from agent_tui.models.embeddings import local
from agent_tui.models.embeddings.local import LocalEmbedder
from agent_tui.models.embeddings.protocol import EmbedderUnavailable
from agent_tui.models.embeddings.provider import ProviderEmbedder
from agent_tui.models.protocol import EmbeddingRequest, Reply
from agent_tui.models.scripted import ScriptedModel, call
from agent_tui_sessions.events import SideCall, ToolFinished
from agent_tui_sessions.records import Usage
from tests.support.embedding import embeddings_api, serving, vector_of
from tests.support.engines import logged, run_turn

DATABASE = "Customer records live in PostgreSQL."
QUESTION = "which database holds user data?"
SMALL = "openai/text-embedding-3-small"


class Unlimited:
    def reserve(self, tokens):
        return asyncio.Lock()

    def charge(self, reply, seconds):
        pass


async def test_a_providers_embeddings_are_used_logged_and_held_to_the_budget(
    repo, monkeypatch, closed_address
):
    """One test, as loading litellm takes seconds."""
    process = ModelProcess.spawn()
    stop = process.close
    monkeypatch.setattr(ModelProcess, "spawn", lambda: process)
    monkeypatch.setattr(process, "close", lambda: asyncio.sleep(0))
    try:
        with serving(embeddings_api) as url:
            await check_adapter(process, url, closed_address)
            await check_session(repo, url)
    finally:
        await stop()


async def check_adapter(process, url, closed_address):
    for model in (SMALL, "ollama/nomic-embed-text", "lm_studio/nomic"):
        vectors = await ProviderEmbedder(model, url, Unlimited(), process).embed(["one", "two"])
        assert vectors == [pytest.approx(vector_of("one")), pytest.approx(vector_of("two"))]
    for model, address, message in [
        ("openai/missing", url, "No such model"),
        ("locale", None, "No provider is known"),
        ("ollama/nomic-embed-text", closed_address, "Is Ollama running"),
    ]:
        with pytest.raises(EmbedderUnavailable, match=message):
            await ProviderEmbedder(model, address, Unlimited(), process).embed(["one"])


async def check_session(repo, url):
    query = call("query_knowledge", query=QUESTION)
    engine = await run_turn(
        repo, [call("save_knowledge", text=DATABASE), query], embedder=SMALL, api_base=url
    )
    assert DATABASE in logged(engine, ToolFinished)[1].text
    calls = logged(engine, SideCall)
    assert {(it.purpose, it.model, it.charge.usage.input_tokens) for it in calls} == {
        ("embedding", SMALL, 1000)
    }
    assert [it.charge.cost_usd for it in calls] == [pytest.approx(0.00002)] * len(calls)

    dear = {SMALL: {"input": 1e6, "output": 0}}
    engine = await run_turn(repo, [query], embedder=SMALL, api_base=url, max_cost=1, prices=dear)
    assert logged(engine, SideCall) == []
    assert "could exceed the cost limit" in logged(engine, ToolFinished)[0].text


async def test_a_session_embeds_through_the_model_process_that_it_has(repo, monkeypatch):
    class Process(ScriptedModel, ModelProcess):
        async def complete(self, request, on_delta):
            if isinstance(request, EmbeddingRequest):
                return Reply(vectors=[vector_of(text) for text in request.texts])
            return await super().complete(request, on_delta)

    monkeypatch.delattr(ModelProcess, "spawn")
    replies = [call("save_knowledge", text=DATABASE), call("query_knowledge", query=QUESTION)]
    engine = await run_turn(repo, Process(replies), embedder=SMALL)
    assert DATABASE in logged(engine, ToolFinished)[1].text


def test_the_command_line_counts_embeddings_against_the_daily_budget(agent, home, monkeypatch):
    class Process:
        async def complete(self, request, on_delta):
            vectors = [vector_of(text) for text in request.texts]
            return Reply(vectors=vectors, usage=Usage(input_tokens=1000))

        async def close(self):
            pass

    monkeypatch.setattr("agent_tui.models.embeddings.provider.ModelProcess", type("", (), {"spawn": Process}))
    prices = f'prices."{SMALL}" = {{ input = 1000, output = 0 }}'
    (home / "config.toml").write_text(f'embedder = "{SMALL}"\ndaily_budget = {{ usd = 1 }}\n{prices}')
    assert agent("memory", "add", DATABASE).err == ""
    run = agent("memory", "search", "records", "--json")
    assert "daily budget" in run.err and json.loads(run.out)[0]["text"] == DATABASE


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(EmbedderUnavailable, match=r"agent-tui\[embeddings\]"):
        await LocalEmbedder().embed(["one"])


async def test_a_failed_download_is_explained_and_not_tried_again_at_once(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(local.model_folder() / "empty"))
    progress = []
    embedder = LocalEmbedder(progress.append)
    for _ in range(2):
        with pytest.raises(EmbedderUnavailable, match="could not be downloaded"):
            await embedder.embed(["one"])
    assert progress == ["Downloading the embedding model, once", ""]


async def test_the_real_model_knows_meaning_and_is_downloaded_once():
    progress = []
    embedder = LocalEmbedder(progress.append)
    try:
        try:
            question, near, far = await embedder.embed([QUESTION, DATABASE, "Indent with four spaces."])
        except EmbedderUnavailable as why:
            if "could not be downloaded" not in str(why):
                raise
            pytest.skip(str(why))
        assert math.dist(question, near) < math.dist(question, far) - 0.2
        assert math.hypot(*question) == pytest.approx(1) and embedder.is_ready and progress[-1] == ""

        progress.clear()
        abandoned = asyncio.create_task(embedder.embed(["x " * 5000, "", "\ud800"]))
        await asyncio.sleep(0)
        abandoned.cancel()
        assert await embedder.embed([QUESTION]) == [pytest.approx(question)]
        os.kill(embedder._process.pid, signal.SIGKILL)
        await embedder._process.wait()
        assert (await embedder.embed([QUESTION]), progress) == ([pytest.approx(question)], [])
    finally:
        await embedder.close()
    with pytest.raises(EmbedderUnavailable, match="closed"):
        await embedder.embed([QUESTION])
