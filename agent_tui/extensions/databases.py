"""The databases that the model may query."""

from contextlib import suppress

from agent_tui.config.sections import Database
from agent_tui.core.extension import Extension, Parts
from agent_tui_sandboxes.databases import urls
from agent_tui_sandboxes.databases.query import reach
from agent_tui_sandboxes.errors import SandboxError

from .sql import Catalog, Source, Sql


class Databases(Extension, Catalog):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        parts.bench.registry.add(Sql, more=self.describe)
        for database in self.settings.databases.values():
            with suppress(SandboxError):  # an unset variable matters only once the database is used
                for password in urls.passwords(urls.expanded(database.url)):
                    parts.bench.redactor.add(password)

    @property
    def is_read_only(self) -> bool:
        return self.settings.mode == "plan" or not self.parts.bench.capabilities.write

    async def source(self, name: str) -> Source | None:
        database = self.settings.databases.get(name)
        if database is None:
            return None
        url = urls.expanded(database.url)
        if path := urls.sqlite_path(url):
            return Source(*await reach(self.parts.bench.files, path), writable=database.write)
        return Source(url=urls.postgres_url(url), writable=database.write)

    def describe(self) -> str:
        listed = [f"{name} ({_traits(database)})" for name, database in self.settings.databases.items()]
        return f"Configured databases: {', '.join(listed) or 'none'}."


def _traits(database: Database) -> str:
    try:
        kind = "SQLite" if urls.sqlite_path(urls.expanded(database.url)) else "PostgreSQL"
    except SandboxError:
        return "its variable is not set"
    return f"{kind}, {'writable' if database.write else 'read-only'}"
