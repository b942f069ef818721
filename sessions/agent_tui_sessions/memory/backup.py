"""Memory's part in a backup and a restore."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import StoreError
from .connection import connect
from .layout import FOLDER
from .schema import migrate


def copy_all(store_folder: Path, target: Path) -> Iterator[tuple[str, Path]]:
    """Sound copies of files that may be in use, each with its name within the store."""
    for path in sorted(store_folder.glob(f"{FOLDER}/*/*.db")):
        name = path.relative_to(store_folder)
        with connect(path) as db, connect(target / name) as copy, copy.backup("main", db, "main") as backup:
            backup.step()
        yield name.as_posix(), target / name


def check_all(store_folder: Path) -> None:
    for path in store_folder.glob(f"{FOLDER}/*/*.db"):
        with connect(path) as db:
            migrate(db, path)
            if db.execute("PRAGMA quick_check(1)").get != "ok":
                raise StoreError(f"{path} is damaged.")
