"""The paths of memory files. Quick to import, so that a session without memories starts no slower."""

import hashlib
import re
from pathlib import Path

FOLDER = "memory"
FILE_PATTERN = rf"{FOLDER}/[\w-]+/\w+\.db"  # excludes the embeddings, which can be made again


def collection_name(profile: str, project: str | None) -> str:
    """The name of a project's collection, or of the user-wide one if `project` is None."""
    # The hash keeps `Work` apart from `work` where file names ignore case.
    digest = hashlib.sha256(profile.encode(errors="backslashreplace")).hexdigest()[:12]
    return f"{re.sub('[^A-Za-z0-9]', '_', profile)[:40]}-{digest}/{project or 'user'}"


def collection_path(store_folder: Path, profile: str, project: str | None) -> Path:
    return store_folder / FOLDER / f"{collection_name(profile, project)}.db"


def project_key(project_folder: Path) -> str:
    """The project's id in memory. A worktree gets its repository's id, so the two share their memories."""
    return project_folder.resolve().name
