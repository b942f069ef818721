"""sqlite-utils, and the SQLite driver that it chose."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["Database", "Migrations", "sqlite3"]


@contextmanager
def _without_numpy() -> Iterator[None]:
    """sqlite-utils imports numpy wherever it is installed, which slows each launch for types we never use."""
    if "numpy" in sys.modules:
        yield
        return
    sys.modules["numpy"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["numpy"]


with _without_numpy():
    from sqlite_utils import Database, Migrations, utils

# Merely installing pysqlite3 changes the driver, and its exceptions with it.
sqlite3 = utils.sqlite3  # type: ignore[attr-defined]
