"""`[web]`: searching and browsing."""

from pydantic import BaseModel, ConfigDict


class Web(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    browser: bool = False
