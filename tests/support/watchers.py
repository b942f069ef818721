"""Chooses the watcher that the code under test gets."""

import select
import sys

from agent_tui_sandboxes.files import watcher
from agent_tui_sandboxes.files.watcher import watchfiles_client

WATCHERS = ["inotify", "watchfiles"] if sys.platform == "linux" else ["watchfiles"]
_spawn = watchfiles_client._spawn


def spawn_and_wait(roots):
    """Until its worker is ready a watcher reports everything, which would pass any test."""
    worker = _spawn(roots)
    select.select([worker.stdout], [], [], 30)
    return worker


def use_watcher(monkeypatch, backend):
    monkeypatch.setattr(watcher, "BACKEND", backend)
    monkeypatch.setattr(watchfiles_client, "_spawn", spawn_and_wait)
    monkeypatch.setattr(watchfiles_client, "_REPLY_SECONDS", 30)
