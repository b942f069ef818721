"""Asks the model servers on this machine what they serve. Everything here blocks."""

import json
import os
from collections.abc import Callable
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

from .catalog import lookup
from .providers import LOCAL_SERVERS, local_address

PROBE_SECONDS = 2
MAX_ANSWER_BYTES = 4_000_000
MAX_OLLAMA_MODELS = 20


class Served(NamedTuple):
    model: str
    context_window: int | None = None
    tools: bool = True


def served_models(provider: str, api_base: str | None = None) -> list[Served]:
    """The server's chat models, the likeliest first. Empty if nothing of that kind answers."""
    root = local_address(provider, api_base).removesuffix("/v1")
    key = os.environ.get(LOCAL_SERVERS[provider].key_variable)

    def ask(path: str, body: object = None) -> Any:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        request = Request(root + path, json.dumps(body).encode() if body else None, headers)
        with build_opener(ProxyHandler({})).open(request, timeout=PROBE_SECONDS) as response:
            return json.loads(response.read(MAX_ANSWER_BYTES))

    try:
        models = _READERS[provider](ask)
    except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError):
        return []  # no server, or some other program on its port
    return sorted(models, key=lambda served: not served.tools)


def _ollama(ask: Callable[..., Any]) -> list[Served]:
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
        models.append(Served(model, window, "tools" in abilities))
    return models


def _lm_studio(ask: Callable[..., Any]) -> list[Served]:
    entries = [entry for entry in ask("/api/v0/models")["data"] if entry["type"] != "embeddings"]
    entries.sort(key=lambda entry: entry.get("state") != "loaded")
    return [Served(f"lm_studio/{entry['id']}", entry.get("loaded_context_length")) for entry in entries]


def _llama_cpp(ask: Callable[..., Any]) -> list[Served]:
    entries = [entry for entry in ask("/v1/models")["data"] if entry["owned_by"] == "llamacpp"]
    window = ask("/props").get("default_generation_settings", {}).get("n_ctx")
    return [Served(f"llama_cpp/{entry['id']}", window or None) for entry in entries]


_READERS = {"ollama": _ollama, "lm_studio": _lm_studio, "llama_cpp": _llama_cpp}
