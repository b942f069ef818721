"""`[databases.NAME]`: a database that the `sql` tool may query."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_serializer, model_validator

from agent_tui_sandboxes.databases.urls import without_password


class Database(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    url: str = Field(repr=False)  # checked when it is used: an error here would print it
    write: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_bare_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @field_serializer("url", when_used="json")
    def _shown(self, url: str) -> str:
        return without_password(url)
