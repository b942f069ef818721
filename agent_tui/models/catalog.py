"""What is known of a model without asking it: its window, its abilities and its price."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from agent_tui_sessions.records import Usage

from . import providers, table
from .prices import Price, Tariff

__all__ = ["ModelInfo", "Price", "is_current", "list_models", "locate", "lookup"]

# Ollama's own default is too small for an agent, and a model's full window may not fit in memory.
OLLAMA_WINDOW = 32_768

ROUTE = re.compile(r"^(responses|converse|invoke)/")
_SPECIAL_PURPOSE = re.compile(
    r"\d{4}-?\d\d-?\d\d$|^ft:|audio|realtime|search|robotics|computer-use|image|tts|live|guard|decide"
)


@dataclass(frozen=True)
class ModelInfo:
    """An unknown model is taken to have tools and vision."""

    name: str
    context_window: int | None = None
    max_output: int | None = None
    tariff: Tariff | None = None
    tools: bool = True
    vision: bool = True
    reasoning: bool = False

    @property
    def price(self) -> Price | None:
        return self.tariff.base if self.tariff else None

    def cost(self, usage: Usage, at: datetime | None = None) -> float | None:
        return self.tariff.cost(usage, at or datetime.now(UTC)) if self.tariff else None

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """The cost at peak hours, with all of the input written to the cache."""
        if self.tariff is None:
            return None
        return self.tariff.for_size(input_tokens).worst_cost(input_tokens, output_tokens)


def locate(model: str) -> tuple[str, str, table.Row]:
    """The provider, the model's name there (aliases resolved, without a route), and its row."""
    provider, name = providers.split(model)
    return provider, *table.find(provider, ROUTE.sub("", name))


def lookup(
    model: str, price: Price | None = None, context_window: int | None = None, api_base: str | None = None
) -> ModelInfo:
    """The user's price and window come before the table's."""
    provider, name, row = locate(model)
    tariff = Tariff.from_row(row)
    if provider in providers.LOCAL_SERVERS:
        is_free = providers.runs_locally(model, api_base)
        tariff = Tariff(Price(input=0, output=0)) if is_free else None
    if provider == "ollama":
        context_window = context_window or _ollama_window(row)
    if provider == "openrouter" and not row:
        # The maker's own row tells what the model can do, but not what OpenRouter charges for it.
        row = _makers_row(name)
    return _describe(model, row, Tariff(price) if price else tariff, context_window)


def list_models(provider_names: Iterable[str]) -> list[ModelInfo]:
    """The current general-purpose models that take tools, by provider, each one's defaults first."""
    rows = table.all_rows()
    return [info for provider in provider_names for info in _models_of(provider, rows)]


def is_current(row: table.Row) -> bool:
    ends = str(row.get("deprecation_date") or date.max)
    return bool(row) and ends > date.today().isoformat()


def _models_of(provider: str, rows: dict[str, table.Row]) -> list[ModelInfo]:
    found = {
        f"{provider}/{key.removeprefix(f'{provider}/')}": row
        for key, row in rows.items()
        if table.provider_of(row) == provider and _suits_an_agent(key, row)
    }
    known = providers.provider_named(provider)
    defaults = [known.default_model, known.fast_model] if known else []
    names = dict.fromkeys([*defaults, *sorted(found, reverse=True)])
    return [_describe(name, found[name], Tariff.from_row(found[name])) for name in names if name in found]


def _suits_an_agent(key: str, row: table.Row) -> bool:
    takes_tools = row.get("mode") in ("chat", "responses") and row.get("supports_function_calling")
    return bool(takes_tools) and is_current(row) and not _SPECIAL_PURPOSE.search(key)


def _describe(model: str, row: table.Row, tariff: Tariff | None, window: int | None = None) -> ModelInfo:
    return ModelInfo(
        name=model,
        context_window=window or int(row.get("max_input_tokens") or 0) or None,
        max_output=int(row.get("max_output_tokens") or 0) or None,
        tariff=tariff,
        tools=row.get("supports_function_calling") is not False,
        vision=row.get("supports_vision") is not False,
        reasoning=bool(row.get("supports_reasoning")),
    )


def _ollama_window(row: table.Row) -> int:
    chosen = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
    wanted = int(chosen) if chosen.isdecimal() and int(chosen) else OLLAMA_WINDOW
    return min(wanted, int(row.get("max_input_tokens") or wanted))


def _makers_row(name: str) -> table.Row:
    maker, _, name = name.partition(":")[0].partition("/")
    provider = {"google": "gemini", "x-ai": "xai", "mistralai": "mistral"}.get(maker, maker)
    return table.find(provider, name.replace(".", "-") if provider == "anthropic" else name)[1]
