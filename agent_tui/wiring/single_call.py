"""Asks the model one question outside any session, with the usual retries and budgets."""

import time
from contextlib import closing

from agent_tui.config.settings import Settings
from agent_tui.core.budgets import Budgets
from agent_tui.core.event_bus import EventBus
from agent_tui.core.halt import Halt
from agent_tui.core.model_calls import ModelCaller
from agent_tui.core.model_selection import select_models
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Message, Model, ModelError
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sessions.events import charge_of
from agent_tui_sessions.journal import E, Journal
from agent_tui_sessions.store import SessionInfo, Store, new_id

from .stores import chosen_store


async def ask_once(settings: Settings, model: Model, purpose: str, instructions: str, question: str) -> str:
    selection, _ = await select_models(settings)
    redactor = Redactor.from_environment()
    messages = [Message("system", instructions), Message("user", redactor.redact(question))]
    with closing(chosen_store()) as store, closing(_SpendingJournal(store, settings.profile)) as journal:
        bus = EventBus()
        budgets = Budgets(settings, journal, bus, alert=lambda overrun: None)
        try:
            return await ModelCaller(model, selection, budgets, journal, bus, redactor).side_call(
                purpose, messages
            )
        except (Halt, ModelError) as error:
            raise UsageError(str(error)) from error


class _SpendingJournal(Journal):
    """A journal that records spending but stores no session."""

    def __init__(self, store: Store, profile: str) -> None:
        super().__init__(store, SessionInfo(new_id(), project=""), profile)

    def append(self, event: E) -> E:
        if (charge := charge_of(event)) and charge.cost_usd:
            self.store.add_spending(time.time(), self.profile, charge.cost_usd)
        self._publish(event)
        return event
