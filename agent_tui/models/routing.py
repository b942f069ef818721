"""Picks a model, an effort and a step ceiling for a request, by the kind of work that it asks for."""

from pydantic import BaseModel, ConfigDict, Field

from .classifier import CATEGORIES, classify
from .protocol import Effort

__all__ = ["CATEGORIES", "DEFAULT_ROUTES", "Route", "classify"]


class Route(BaseModel):
    """A route has no say in permissions."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    model: str = Field(default="main", min_length=1)  # a role, or a model's name
    effort: Effort | None = None
    max_steps: int | None = Field(default=None, gt=0)


DEFAULT_ROUTES: dict[str, Route] = {
    "lookup": Route(model="fast", effort="low", max_steps=25),
    "edit": Route(model="main", effort="medium", max_steps=150),
    "research": Route(model="main", effort="medium", max_steps=80),
    "analysis": Route(model="main", effort="high", max_steps=100),
    "generation": Route(model="main", effort="medium", max_steps=250),
}
