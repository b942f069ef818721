"""Spares git from reading every file of a new clone to find the changed ones. Blocking.

git compares file times in whole seconds, so it distrusts each entry from the second in which the index was
written. It calls them racy. The index also has their nanoseconds, which tell most of them apart.
"""

import os
import re
import threading
import time
from itertools import pairwise
from pathlib import Path

from .host_git import HostGit

MIN_RACY = 100  # git reads fewer files in no time
_ENTRY = re.compile(r"(?:  .*\n)*H (\d+ [0-9a-f]+ 0\t([^\0]+))")
_known: dict[tuple[Path, int, int], str] = {}  # the last index's doubtful entries, since a launch asks twice
_lock = threading.Lock()


def without_racy_entries(git: HostGit) -> HostGit:
    """A git for `status` and the like, on a later copy of the index if that is quicker.

    The user's index is not touched. Raises GitError, OSError.
    """
    index = git.layout.git_dir / "index"
    if not index.is_file():
        return git
    with index.open("rb") as file:
        data, written = file.read(), os.fstat(file.fileno()).st_mtime_ns
    second = written // 10**9
    # An estimate. Each entry has two times, of four bytes for the seconds.
    if data.count((second % 2**32).to_bytes(4, "big")) < 2 * MIN_RACY:
        return git
    (git.scratch / "index").write_bytes(data)
    git = git.with_variables(GIT_INDEX_FILE=str(git.scratch / "index"))
    with _lock:
        doubtful = _known.get(key := (index, written, hash(data)))
        if doubtful is None:
            is_over = time.time() > second + 2  # so any later write shows in a file's seconds
            doubtful = _doubtful_entries(git, written)
            if is_over:
                _known.clear()
                _known[key] = doubtful
    if doubtful:  # setting an entry again clears its times, so git compares the content
        git.run("update-index", "--no-split-index", "-z", "--index-info", feed=doubtful)
    return git


def _doubtful_entries(git: HostGit, written: int) -> str:
    """The racy entries whose files may have changed, as `update-index` takes them."""
    second, doubtful = written // 10**9, []
    # A NUL ends an entry. Five lines follow it, the first two with its times, and then the next entry.
    for before, after in pairwise(git.run("ls-files", "-z", "-v", "--stage", "--debug").split("\0")):
        _, ctime, ctime_ns, mtime, _ = after.split(":", 4)
        if int(mtime) >= second and (entry := _ENTRY.match(before)):
            recorded = int(ctime) * 10**9 + int(ctime_ns.split()[0])
            if not _is_untouched(f"{git.layout.root}/{entry[2]}", recorded, written):
                doubtful.append(f"{entry[1]}\0")
    return "".join(doubtful)


def _is_untouched(path: str, recorded: int, index_written: int) -> bool:
    """A file from the same tick of the clock as the index may have been written again unnoticed."""
    try:
        return os.lstat(path).st_ctime_ns == recorded < index_written
    except OSError:
        return False
