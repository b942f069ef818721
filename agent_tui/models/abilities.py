"""What a model can manage, from its server's own statement and from its name."""

import re
from typing import NamedTuple

SMALL_PARAMETERS = 10_000_000_000

# The 8 in `qwen3:8b`, but not the experts' sizes in `8x7b` or `30b-a3b`, nor `17b-128e`.
_SIZE_IN_NAME = re.compile(
    r"(?<![a-df-z\d.])(\d+(?:\.\d+)?)b(?![a-z\d]|-\d+e)|(?<![a-z\d.])(\d{3})m(?![a-z\d])"
)


class Served(NamedTuple):
    """A model as a local server describes it."""

    model: str  # SERVER/NAME
    context_window: int | None = None
    tools: bool = True
    parameters: int | None = None

    @property
    def server(self) -> str:
        return self.model.partition("/")[0]


class Abilities(NamedTuple):
    native_calls: bool = True
    is_small: bool = False
    server: str = ""  # the kind of local server that it runs on. All of them can hold a reply to a schema


def is_small(model: str, served: Served | None = None) -> bool:
    parameters = served and served.parameters
    if not parameters and (size := _SIZE_IN_NAME.search(model.lower())):
        parameters = round(float(size[1]) * 1e9 if size[1] else int(size[2]) * 1e6)
    return bool(parameters and parameters < SMALL_PARAMETERS)
