"""Opens the session store that the settings name."""

import os
from pathlib import Path

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.util.text import decode
from agent_tui_sandboxes.util import entry_points
from agent_tui_sessions.store import SessionInfo, Store

BUILT_IN = "sqlite"


def chosen_store() -> Store:
    return open_store(chosen_name(), paths.data_folder())


def chosen_name() -> str:
    """The `store` setting. One store holds every project's sessions, so a repository cannot set it."""
    return (os.environ.get("AGENT_TUI_STORE") or _configured_name()).strip()


def sessions_with_worktrees(store: Store, project: str) -> list[SessionInfo]:
    """The sessions of a project and of its worktrees, whose state folders link to its own. Newest first."""
    links = (path for path in (store.folder / "projects").glob("*") if path.is_symlink())
    projects = [project, *(link.name for link in links if link.readlink().name == project)]
    found = (info for it in projects for info in store.sessions(it))
    return sorted(found, key=lambda info: info.updated, reverse=True)


def is_postgres(name: str) -> bool:
    return name.startswith(("postgresql://", "postgres://"))


def _configured_name() -> str:
    """The config file's `store`. Parsed only if it has that word: pydantic would slow `sessions list`."""
    try:
        text = decode((paths.config_folder() / "config.toml").read_bytes())
    except OSError:
        return BUILT_IN
    if "store" not in text:
        return BUILT_IN
    from agent_tui.config import sources

    return str(sources.read_file(sources.user_path()).base.values.get("store", BUILT_IN))


def open_store(name: str, folder: Path) -> Store:
    if name == BUILT_IN:
        from agent_tui_sessions.sqlite import SqliteStore

        return SqliteStore(folder)
    from agent_tui_sandboxes.secrets.redaction import guard_password, without_password

    guard_password(name)
    return _open_postgres(name, folder) if is_postgres(name) else _open_plugin(without_password(name), folder)


def _open_postgres(url: str, folder: Path) -> Store:
    from agent_tui.util import extras

    extras.require("postgres", "psycopg")
    from agent_tui_sessions.postgres.store import PostgresStore

    return PostgresStore(url, folder)


def _open_plugin(name: str, folder: Path) -> Store:
    points = entry_points.registered(entry_points.STORES)
    if name not in points:
        choices = ", ".join([BUILT_IN, *points, "or a postgresql:// URL"])
        raise UsageError(f"There is no store {name!r}. Install its plugin, or set `store` to: {choices}.")
    try:
        store = points[name].load()(folder)
        if not isinstance(store, Store):
            raise TypeError("it must return an agent_tui_sessions.store.Store")
    except entry_points.PLUGIN_FAULTS as error:
        raise UsageError(
            f"{entry_points.explain(points[name], error)}. Mend it, or unset `store`."
        ) from error
    return store
