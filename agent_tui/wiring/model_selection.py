"""Settles which model a run uses."""

import asyncio

from agent_tui.config.settings import Settings
from agent_tui.core.model_selection import AUTO, ModelSelection
from agent_tui.errors import NoModel
from agent_tui.models.discovery import PROVIDERS, discover, missing_key, served_model


async def select_models(settings: Settings) -> tuple[ModelSelection, str | None]:
    """Also says why, if the model was found rather than set."""
    is_auto = settings.model == AUTO
    named = settings.models.get("main") if settings.model in (None, AUTO) else settings.model
    if named:
        await _require_key(named, settings.api_base)
        main, served, why = named, await served_model(named, settings.api_base), None
    elif choice := await discover():
        main, served, why = choice.model, choice.served, f"Using {choice.model}: {choice.why}."
    else:
        keys = ", ".join(provider.key_variable for provider in PROVIDERS[:3])
        raise NoModel(
            f"No model is set, and no key or local server was found. Set a provider's key ({keys}, ...), "
            "run `agent-tui login`, or pass --model. `agent-tui demo` needs none."
        )
    settings.model = AUTO if is_auto else main
    selection = ModelSelection(settings, main, served)
    await asyncio.to_thread(selection.info, main)  # reads the price table, which takes a moment
    if settings.max_cost is not None:
        selection.require_prices()
    return selection, why


async def _require_key(model: str, api_base: str | None) -> None:
    if problem := await asyncio.to_thread(missing_key, model, api_base):
        raise NoModel(problem)
