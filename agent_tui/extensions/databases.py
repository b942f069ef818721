"""The `sql` tool, and the databases that it may query."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import Field

from agent_tui.config.settings import Database
from agent_tui.core.extension import Extension, Parts
from agent_tui_sandboxes.databases import urls
from agent_tui_sandboxes.databases.query import locate_configured_file, query_postgres, query_sqlite
from agent_tui_sandboxes.databases.statements import Statement
from agent_tui_sandboxes.errors import Denied, SandboxError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError
from agent_tui_tools.paths import locate_existing


@dataclass(frozen=True)
class Source:
    """Where a database is: a path for SQLite, or a URL for PostgreSQL."""

    path: str = ""
    files: Files | None = None  # the handle for a path outside the workspace
    url: str = field(default="", repr=False)
    writable: bool = False


class Sql(Tool):
    """Run one SQL statement on a SQLite file or a configured SQLite or PostgreSQL database. Rows come
    as JSON arrays under their column names. Find tables in sqlite_schema or information_schema."""

    tool_name = "sql"
    on_demand = True
    tool_display = Display(kind="execute")

    database: str = Field(min_length=1, description="A configured name, or a SQLite file's path")
    query: str = Field(min_length=1, max_length=100_000)
    # The schema can name only one type, so a model may send a number as text, which SQLite keeps as text.
    parameters: list[str | int | float | bool | None] = Field(
        default=[],
        description="Bound to $1, $2 in PostgreSQL, and to ? in SQLite "
        "(for a number, write CAST(? AS NUMERIC))",
    )
    limit: int = Field(default=100, ge=1, le=1000, description="Rows")
    timeout: float = Field(default=30, gt=0, le=300, description="Seconds")
    write: bool = Field(default=False, description="Needed to change anything; the user is asked")

    def runs_in_parallel(self, context: Context) -> bool:
        return not self.write

    async def prepare(self, context: Context) -> Prepared:
        if "\0" in self.query:
            raise ToolError("A statement cannot hold a NUL character.")
        databases = context.service(Databases)
        source = await databases.source(self.database) or await self._file(context, databases)
        if self.write and databases.is_read_only:
            raise Denied("Nothing may be written in plan mode or by a read-only agent.")
        if self.write and not source.writable:
            raise Denied(
                f"{self.database} is read-only. To grant writing, the user gives it a [databases.NAME] table "
                "with `write = true` in config.toml. Then use that name."
            )
        return Prepared(
            title=f"{self.database}: {' '.join(self.query.split())[:120]}",
            needs=await self._needs(context, source),
            text=self._for_approval() if self.write else "",
            is_question=self.write,
            why_asked="Every statement that writes needs approval, in every mode.",
            payload=source,
        )

    async def run(self, context: Context, prepared: Prepared) -> Result:
        source: Source = prepared.payload
        statement = Statement(self.query, self.parameters, self.write, self.limit, self.timeout)
        if source.url:
            return Result(await query_postgres(source.url, statement))
        return Result(await query_sqlite(source.files or context.files, source.path, statement))

    async def _file(self, context: Context, databases: "Databases") -> Source:
        if "://" in self.database:
            raise ToolError(
                f"A server is reached only by a name that the user has set. {databases.describe()}"
            )
        try:
            return Source(path=await locate_existing(context, self.database))
        except ToolError as error:
            raise ToolError(f"{error} {databases.describe()}") from None

    async def _needs(self, context: Context, source: Source) -> list[Need]:
        if source.url or source.files:
            return []
        name = await context.files.locate(source.path, writing=self.write)
        if not self.write:
            return [Need("read", name)]
        # The write-ahead log holds part of the data, so a checkpoint needs it too. Without `confirm`, the
        # call would count as an instant file write, which cannot be cancelled.
        return [Need("write", name), Need("write", f"{name}-wal"), Need("confirm", f"SQL that writes {name}")]

    def _for_approval(self) -> str:
        statement = self.query
        if self.parameters:
            statement += f"\n-- parameters: {json.dumps(self.parameters, ensure_ascii=False)}"
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", statement))])
        return f"This writes to the database `{self.database}`.\n\n{fence}sql\n{statement}\n{fence}"


class Databases(Extension):
    """Offers the `sql` tool, and looks up the databases in the settings."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        parts.tool_env.registry.add(Sql, more=self.describe)
        for database in self.settings.databases.values():
            with suppress(SandboxError):  # an unset variable matters only once the database is used
                for password in urls.passwords(urls.expanded(database.url)):
                    parts.tool_env.redactor.add(password)

    @property
    def is_read_only(self) -> bool:
        """Whether the agent may change nothing at present, even in a writable database."""
        return self.settings.mode == "plan" or not self.parts.tool_env.capabilities.write

    async def source(self, name: str) -> Source | None:
        """The database that the user has configured under this name."""
        database = self.settings.databases.get(name)
        if database is None:
            return None
        url = urls.expanded(database.url)
        if path := urls.sqlite_path(url):
            return Source(
                *await locate_configured_file(self.parts.tool_env.files, path), writable=database.write
            )
        return Source(url=urls.postgres_url(url), writable=database.write)

    def describe(self) -> str:
        listed = [f"{name} ({_summary(database)})" for name, database in self.settings.databases.items()]
        return f"Configured databases: {', '.join(listed) or 'none'}."


def _summary(database: Database) -> str:
    try:
        kind = "SQLite" if urls.sqlite_path(urls.expanded(database.url)) else "PostgreSQL"
    except SandboxError:
        return "its variable is not set"
    return f"{kind}, {'writable' if database.write else 'read-only'}"
