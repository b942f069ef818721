"""`[databases.NAME]`: a database that the `sql` tool may query."""

from pydantic import BaseModel, ConfigDict


class Database(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: str
