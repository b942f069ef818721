"""Puts a library together from the settings."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from agent_tui.config.settings import Settings
from agent_tui.core.budgets import Budgets
from agent_tui.core.extension import Parts
from agent_tui.core.halt import Halt
from agent_tui.core.signals import Progress
from agent_tui.models import catalog, providers
from agent_tui.models.client import ModelProcess
from agent_tui.models.embeddings.protocol import Embedder, EmbedderUnavailable
from agent_tui.models.embeddings.provider import ProviderEmbedder
from agent_tui.models.protocol import Reply
from agent_tui_sandboxes.secrets.redaction import MARK, Redactor
from agent_tui_sessions.events import SideCall
from agent_tui_sessions.memory.layout import project_key
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.redaction import without_passwords, without_personal_data
from agent_tui_sessions.records import Charge
from agent_tui_sessions.store import Store

from ..embeddings import local_embedder
from .library import Library


class Spending:
    """Holds a provider's embedder to the budgets, and has each of its calls logged."""

    def __init__(self, settings: Settings, budgets: Budgets, log: Callable[[SideCall], object]) -> None:
        name = settings.embedder
        self._info = catalog.lookup(name, settings.prices.get(name), api_base=embedder_api_base(settings))
        self._has_cost_limit = settings.max_cost is not None
        self._budgets = budgets
        self._log = log

    @asynccontextmanager
    async def reserve(self, tokens: int) -> AsyncIterator[None]:
        if self._has_cost_limit and self._info.price is None:
            raise EmbedderUnavailable(f"--max-cost needs the price of {self._info.name}. Add it to `prices`.")
        try:
            async with self._budgets.reserve(self._info, tokens):
                yield
        except Halt as halt:
            raise EmbedderUnavailable(str(halt)) from halt

    def charge(self, reply: Reply, seconds: float) -> None:
        charge = Charge(usage=reply.usage, cost_usd=self._info.cost(reply.usage), estimated=reply.estimated)
        self._log(SideCall(purpose="embedding", model=self._info.name, charge=charge, seconds=seconds))


def open_memories(settings: Settings, store: Store, project_folder: Path, redactor: Redactor) -> Memories:
    def scrub(text: str) -> str:
        text = without_passwords(redactor.redact(text), MARK)
        return without_personal_data(text) if settings.scrub_personal_data else text

    return Memories(store, settings.profile, project_key(project_folder), scrub)


def choose_embedder(
    settings: Settings,
    local: Embedder,
    budgets: Budgets,
    log: Callable[[SideCall], object],
    process: ModelProcess | None = None,
) -> Embedder | None:
    if settings.embedder in ("local", "lexical"):
        return local if settings.embedder == "local" else None
    return ProviderEmbedder(
        settings.embedder, embedder_api_base(settings), Spending(settings, budgets, log), process
    )


def session_library(parts: Parts, on_notice: Callable[[str], None]) -> Library:
    settings, journal = parts.config.settings, parts.journal
    process = parts.model if isinstance(parts.model, ModelProcess) else None  # the demo's cannot embed
    return Library(
        open_memories(settings, journal.store, parts.folder, parts.bench.redactor),
        choose_embedder(settings, local_embedder(parts), parts.budgets, journal.append, process),
        parts.bench.workspace.root,
        on_progress=lambda text: parts.feed.publish(Progress(text)),
        on_notice=on_notice,
    )


def embedder_api_base(settings: Settings) -> str | None:
    """An endpoint serves one provider's models. Another provider's key must never be sent to it."""
    is_shared = settings.model and providers.split(settings.model)[0] == providers.split(settings.embedder)[0]
    return settings.api_base if is_shared else None
