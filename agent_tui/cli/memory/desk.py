"""What the memory commands work with."""

import argparse
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import cache, partial

from agent_tui.cli.options import settings_of
from agent_tui.config import paths
from agent_tui.config.loader import load_config
from agent_tui.core.budgets import Budgets
from agent_tui.core.event_bus import Feed
from agent_tui.extensions.memory.library import Library
from agent_tui.extensions.memory.opening import choose_embedder, open_memories
from agent_tui.models.embeddings import local
from agent_tui.models.keys import stored_keys
from agent_tui.util.text import plain
from agent_tui.wiring.alerts import run_alert
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.rules.policy import Policy
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sessions.events import SideCall
from agent_tui_sessions.journal import Journal

from ..inputs import current_project, current_workspace

LOG_SECONDS = 2  # between lines of progress where they cannot be overwritten


@dataclass(frozen=True)
class Desk:
    library: Library
    policy: Policy
    progress: Callable[[str], None]
    warn: Callable[[str], None]


class ProgressLine:
    def __init__(self) -> None:
        self._next = 0.0

    def show(self, text: str) -> None:
        """An empty text ends one piece of work."""
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
        elif not text:
            self._next = 0.0
        elif time.monotonic() >= self._next:
            self._next = time.monotonic() + LOG_SECONDS
            print(text, file=sys.stderr)

    def warn(self, text: str) -> None:
        self.show("")
        print(plain(text), file=sys.stderr)


@asynccontextmanager
async def open_desk(arguments: argparse.Namespace) -> AsyncIterator[Desk]:
    workspace = current_workspace()
    loaded = load_config(workspace.root, settings_of(arguments))
    settings = loaded.settings
    line = ProgressLine()
    warn_once = cache(line.warn)
    with closing(chosen_store()) as store:
        project = current_project(store)

        def log(call: SideCall) -> None:
            store.add_spending(time.time(), settings.profile, call.charge.cost_usd or 0)

        # The budgets read the store through a journal. One that is never appended to leaves nothing.
        with closing(Journal.create(store, project, settings.profile)) as journal:
            feed = Feed()
            budgets = Budgets(settings, journal, feed, partial(run_alert, loaded, workspace, feed))
            redactor = Redactor.from_environment(stored_keys().values())
            memories = open_memories(settings, store, paths.project_folder(project), redactor)
            embedder = choose_embedder(settings, local.LocalEmbedder(line.show), budgets, log)
            library = Library(memories, embedder, workspace.root, line.show, warn_once)
            policy = Policy(workspace, allow=settings.allow, deny=settings.deny, isolated=False)
            try:
                yield Desk(library, policy, line.show, warn_once)
            finally:
                await library.close()
