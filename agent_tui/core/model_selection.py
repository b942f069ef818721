"""Chooses the model for each request, with its endpoint, effort and fallbacks."""

import asyncio

from agent_tui.config.settings import Settings
from agent_tui.errors import NoModel, UsageError
from agent_tui.models.catalog import Abilities, ModelInfo, Price, ServedModel, is_small, lookup
from agent_tui.models.discovery import discover, missing_key, served_model
from agent_tui.models.providers import PROVIDERS, fast_model, runs_locally, split
from agent_tui.models.routing import DEFAULT_ROUTES, Route, classify
from agent_tui.models.text_calls.adapter import ToolCallMode
from agent_tui_sessions.events import Routed

AUTO = "auto"


class ModelSelection:
    """The model that an agent uses now, and what is known about it and its fallbacks."""

    def __init__(self, settings: Settings, main: str, served: ServedModel | None = None) -> None:
        """`main` is the chosen model, or under `auto` the one in the main role."""
        self._settings = settings
        self._main = main  # the one that `api_base` and `context_window` were given for
        self._served: dict[str, ServedModel | None] = {main: served}
        self._infos: dict[str, ModelInfo] = {}
        self.route: Routed | None = None

    @property
    def is_auto(self) -> bool:
        return self._settings.model == AUTO

    @property
    def model(self) -> str:
        return self.route.model if self.route else self._main

    @property
    def effort(self) -> str | None:
        return self._settings.effort or (self.route.effort if self.route else None)

    @property
    def tool_calls(self) -> ToolCallMode:
        return self._settings.tool_calls

    @property
    def chain(self) -> list[str]:
        """The models to try, in order."""
        return list(dict.fromkeys([self.model, *map(self._named, self._settings.fallback_models)]))

    def choose(self, text: str) -> Routed | None:
        """With `--model auto`, the route for a message. Otherwise None."""
        if not self.is_auto:
            return None
        category = classify(text)
        route = self._routes[category]
        model = self._named(route.model)
        return Routed(category=category, model=model, effort=route.effort, max_steps=route.max_steps)

    def follow(self, route: Routed | None) -> None:
        self.route = route if self.is_auto else None

    def switch(self, name: str) -> None:
        model = self._settings.models.get("main", self._main) if name == AUTO else self._named(name)
        if self._settings.max_cost is not None:
            self._require_price(model)
        if model != self._main:
            self._settings.api_base = self.api_base(model)
            self._settings.context_window = None
            self._main = model
        self._settings.model = AUTO if name == AUTO else model
        self._infos.clear()
        self.route = None

    async def ask_servers(self) -> None:
        """Asks local servers what they are serving, since one may have been restarted with another model."""
        for model in self.chain:
            if served := await served_model(model, self.api_base(model)):
                self._served[model] = served
                self._infos.pop(model, None)

    def abilities(self, model: str) -> Abilities:
        served, small = self._served.get(model), self._settings.small_model
        return Abilities(
            native_calls=served.tools if served else self.info(model).tools,
            is_small=is_small(model, served) if small is None else small,
            server=served.server if served else "",
        )

    def for_child(self, settings: Settings, model: str | None) -> "ModelSelection":
        """A sub-agent's selection: `model`, or else the parent's current one. `settings` is its own copy."""
        selection = ModelSelection(settings, self._main)
        selection._served = self._served
        selection.switch(self._named(model) if model else self.model)
        return selection

    def api_base(self, model: str) -> str | None:
        """The user's endpoint, for its own provider only: another provider's key must never be sent to it."""
        return self._settings.api_base if split(model)[0] == split(self._main)[0] else None

    def info(self, model: str) -> ModelInfo:
        if model not in self._infos:
            served, given = self._served.get(model), self._settings.context_window
            window = (given if model == self._main else None) or (served.context_window if served else None)
            price, api_base = self._settings.prices.get(model), self.api_base(model)
            if price is None and served and runs_locally(served.model, api_base):
                price = Price(input=0, output=0)
            self._infos[model] = lookup(model, price, window, api_base)
        return self._infos[model]

    def require_prices(self) -> None:
        """Raises unless each model that may be used has a price, without which no cost limit can be kept."""
        routes = self._routes.values() if self.is_auto else ()
        for model in (*self.chain, *(self._named(route.model) for route in routes)):
            self._require_price(model)

    def _require_price(self, model: str) -> None:
        if self.info(model).price is None:
            raise UsageError(
                f"--max-cost needs the price of {model}, which is unknown. Add it to config.toml, in USD "
                f'per million tokens: prices."{model}" = {{ input = 3.0, output = 15.0 }}'
            )

    @property
    def _routes(self) -> dict[str, Route]:
        return {**DEFAULT_ROUTES, **{str(name): route for name, route in self._settings.routes.items()}}

    def _named(self, name: str) -> str:
        """The model that a role such as `fast` stands for, or the name itself if it is no role."""
        roles = self._settings.models
        if name == "fast":
            # An endpoint of the user's own may serve the main model alone.
            usual = None if self._settings.api_base else fast_model(self._main)
            return roles.get("fast") or usual or self._main
        if name == "judge":
            return roles.get("judge", self._main)
        return self._main if name == "main" else name


async def select_models(settings: Settings) -> tuple[ModelSelection, str | None]:
    """Picks a new session's model. If it was detected rather than set, also returns a notice saying so."""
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
