"""Opens the session store that the settings name."""

from pathlib import Path

from agent_tui import paths
from agent_tui.config import sources
from agent_tui.errors import UsageError
from agent_tui_sandboxes import entry_points
from agent_tui_sessions.store import Store

BUILT_IN = "sqlite"


def chosen_store() -> Store:
    """One store holds every project's sessions, so only the user's file and variable choose it."""
    layers = [sources.read_file(sources.user_path()).base, *sources.read_variables()]
    names = [layer.values["store"] for layer in layers if "store" in layer.values]
    return open_store(names[-1] if names else BUILT_IN, paths.data_folder())


def open_store(name: str, folder: Path) -> Store:
    if name == BUILT_IN:
        return Store(folder)
    points = entry_points.registered(entry_points.STORES)
    if name not in points:
        choices = ", ".join([BUILT_IN, *points])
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
