"""`[web]`: searching and browsing."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from agent_tui_sandboxes.network.urls import Url


class Web(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    search: Literal["serpapi", "serper", "brave", "searxng"] | None = None
    search_url: str | None = None  # in place of the provider's own endpoint
    searches_per_minute: int = Field(default=30, gt=0)
    browser: bool = False
    chromium: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_google(cls, given: object) -> object:
        if isinstance(given, dict) and (given.get("search") == "google" or "search_engine_id" in given):
            raise ValueError(
                "the google provider was removed, as Google's search API ends on 2027-01-01. Delete "
                'search_engine_id, and set search to "serper" or "serpapi" (Google\'s results), "brave" or '
                '"searxng"'
            )
        return given

    @field_validator("search_url")
    @classmethod
    def _is_an_address(cls, text: str | None) -> str | None:
        return None if text is None else str(Url.parse(text))

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.search == "searxng" and not self.search_url:
            raise ValueError('searxng needs search_url, such as "http://localhost:8888/search"')
        return self
