"""Where a shared store keeps the files that another machine needs to go on with a session."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

OUTPUT_NAME = r"(sub-\d{1,10}/)?\d{1,10}/\d{1,18}\.log"  # within a session's output folder


class BlobStorage(Protocol):
    """Checkpoints' objects are shared by all sessions, and swept away once no kept checkpoint uses them.

    A sweep can remove what a sender has just found or put there. So a sender first reads `sweeps`, and the
    writes, which take that number, return False if it has changed. The sender then starts again.
    """

    def sweeps(self) -> int: ...

    def lacking(self, ids: Collection[str]) -> set[str]: ...

    def put(self, objects: Sequence[tuple[str, Sequence[str], bytes]], sweeps: int) -> bool:
        """Each is an id, the ids that it names, and its bytes."""

    def keep(self, session_id: str, checkpoint: str, sweeps: int) -> bool: ...

    def get(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Those that it has."""

    def send_output(self, session_id: str, under: str = "") -> None:
        """What has been added to the session's output folder, or to one folder in it."""

    def fetch_output(self, session_id: str) -> None: ...
