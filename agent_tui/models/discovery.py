"""Picks a model when none is set, and says what a chosen one lacks."""

import asyncio
from typing import NamedTuple

from .keys import available_keys
from .providers import LOCAL_SERVERS, PROVIDERS, Provider, fast_model, key_variable, missing_setting, split

__all__ = [
    "PROVIDERS",
    "Choice",
    "discover",
    "fast_model",
    "key_variable",
    "missing_key",
    "providers_with_keys",
    "served_window",
]


class Choice(NamedTuple):
    model: str
    api_base: str | None
    why: str
    context_window: int | None = None  # where a local server states it


async def discover() -> Choice | None:
    """The default model of the first provider with a key, or else a local server's."""
    for provider in await asyncio.to_thread(providers_with_keys):
        if provider.name != "azure" or provider.has_endpoint(None):
            return Choice(provider.default_model, None, f"found a key for {provider.title}")

    from .local_servers import served_models

    answers = await asyncio.gather(*(asyncio.to_thread(served_models, name) for name in LOCAL_SERVERS))
    for server, models in zip(LOCAL_SERVERS.values(), answers, strict=True):
        if models:
            # The name's prefix leads to the address. An api_base would outlive a change of model.
            return Choice(models[0].model, None, f"{server.title} is running", models[0].context_window)
    return None


async def served_window(model: str, api_base: str | None = None) -> int | None:
    """The context window that a local server states for this model. Hosted models are not asked."""
    provider, name = split(model)
    if provider not in LOCAL_SERVERS:
        return None

    from .local_servers import served_models

    for served in await asyncio.to_thread(served_models, provider, api_base):
        # llama.cpp serves its one model under any name.
        if provider == "llama_cpp" or split(served.model)[1] in (name, f"{name}:latest"):
            return served.context_window
    return None


def providers_with_keys() -> list[Provider]:
    keys = available_keys()
    return [provider for provider in PROVIDERS if provider.has_key(keys)]


def missing_key(model: str, api_base: str | None = None) -> str | None:
    """Says what to set, if anything. Blocking, since it may open the keyring."""
    return missing_setting(model, api_base, available_keys())
