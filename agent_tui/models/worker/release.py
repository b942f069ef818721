"""The short cuts that lean on litellm's insides are taken only with the release that they were tested on."""

from functools import cache
from importlib import metadata

TESTED = "1.114.2"


@cache
def is_tested() -> bool:
    try:
        return metadata.version("litellm") == TESTED
    except metadata.PackageNotFoundError:
        return False
