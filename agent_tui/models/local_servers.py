"""Asks Ollama, LM Studio, llama.cpp and vLLM which models they serve. Blocking: call from a thread."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

from agent_tui_sandboxes.network.certificates import tls_context

from .catalog import ServedModel, lookup
from .providers import LOCAL_SERVERS, local_address, split

PROBE_SECONDS = 2
MAX_ANSWER_BYTES = 4_000_000
MAX_OLLAMA_MODELS = 20

Ask = Callable[..., Any]

# No server, or some other program on its port.
_NO_ANSWER = (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError)
# What each server puts in `owned_by` in its OpenAI-compatible list of models.
_OWNERS = {"llamacpp": "llama_cpp", "organization_owner": "lm_studio", "library": "ollama", "vllm": "vllm"}


def served_models(provider: str, api_base: str | None = None) -> list[ServedModel]:
    """The server's chat models, the likeliest first. Empty if nothing of that kind answers."""
    ask = _client(local_address(provider, api_base), os.environ.get(LOCAL_SERVERS[provider].key_variable))
    with suppress(*_NO_ANSWER):
        return sorted(_READERS[provider](ask), key=lambda served: not served.tools)
    return []


def served_compatibly(name: str, api_base: str, key: str | None) -> ServedModel | None:
    """Describes a model behind an OpenAI-compatible address, if that turns out to be a known server."""
    ask = _client(api_base.rstrip("/"), key)
    with suppress(*_NO_ANSWER):
        server = _OWNERS[ask("/v1/models")["data"][0]["owned_by"]]
        served = named(name, _READERS[server](ask))
        # Over this route, Ollama cannot be told what window to use.
        return served._replace(context_window=None) if served and server == "ollama" else served
    return None


def named(name: str, models: list[ServedModel]) -> ServedModel | None:
    exact = (served for served in models if split(served.model)[1] in (name, f"{name}:latest"))
    # llama.cpp serves its one model under any name.
    return next(exact, models[0] if len(models) == 1 and models[0].server == "llama_cpp" else None)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """Refuses redirects, which would carry the key to another host."""


def _client(address: str, key: str | None) -> Ask:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    tls = [HTTPSHandler(context=tls_context())] if address.startswith("https:") else []
    opener = build_opener(ProxyHandler({}), _NoRedirects, *tls)

    def ask(path: str, body: object = None) -> Any:
        request = Request(
            address.removesuffix("/v1") + path, json.dumps(body).encode() if body else None, headers
        )
        with opener.open(request, timeout=PROBE_SECONDS) as response:
            return json.loads(response.read(MAX_ANSWER_BYTES))

    return ask


def _ollama(ask: Ask) -> list[ServedModel]:
    models = []
    for entry in ask("/api/tags")["models"][:MAX_OLLAMA_MODELS]:
        shown = ask("/api/show", {"model": entry["name"]})
        abilities = shown.get("capabilities", ["completion", "tools"])
        if "completion" not in abilities:
            continue
        model = f"ollama/{entry['name']}"
        facts = shown.get("model_info") or {}
        trained = [size for name, size in facts.items() if name.endswith(".context_length")]
        window = min(filter(None, [lookup(model).context_window, *trained]))
        models.append(ServedModel(model, window, "tools" in abilities, facts.get("general.parameter_count")))
    return models


def _lm_studio(ask: Ask) -> list[ServedModel]:
    entries = [entry for entry in ask("/api/v0/models")["data"] if entry["type"] != "embeddings"]
    entries.sort(key=lambda entry: entry.get("state") != "loaded")
    return [ServedModel(f"lm_studio/{entry['id']}", entry.get("loaded_context_length")) for entry in entries]


def _llama_cpp(ask: Ask) -> list[ServedModel]:
    entries = [entry for entry in ask("/v1/models")["data"] if entry["owned_by"] == "llamacpp"]
    properties = ask("/props")
    window = properties.get("default_generation_settings", {}).get("n_ctx") or None
    tools = properties.get("chat_template_caps", {}).get("supports_tool_calls", True)
    return [
        ServedModel(f"llama_cpp/{entry['id']}", window, tools, (entry.get("meta") or {}).get("n_params"))
        for entry in entries
    ]


def _vllm(ask: Ask) -> list[ServedModel]:
    return [
        ServedModel(f"vllm/{entry['id']}", entry.get("max_model_len")) for entry in ask("/v1/models")["data"]
    ]


_READERS = {"ollama": _ollama, "lm_studio": _lm_studio, "llama_cpp": _llama_cpp, "vllm": _vllm}
