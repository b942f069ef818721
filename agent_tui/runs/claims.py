"""A host's right to one run. Every write names the attempt, so one that has lost the run changes nothing."""

import base64
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from agent_tui_sandboxes.git.results import WorktreeResult
from agent_tui_sessions.store import Store

from .ledger import drop_message, parse_spec, read_messages
from .records import Decide, RunStatus
from .schema import as_json

SUSPECT_CRASHES = 2  # crashes after which a run is kept apart from others like it


class ClaimLost(Exception):
    """The run is no longer this host's."""


@dataclass(frozen=True)
class Ending:
    status: RunStatus
    error: str | None = None
    result: Mapping[str, Any] | None = None
    seq: int | None = None  # the log's last, if it was opened
    settled: Collection[int] = ()  # the messages that are in the log by then


def due_runs(store: Store, lane: str, limit: int) -> list[dict[str, Any]]:
    sql = (
        "SELECT id, crashes FROM runs WHERE status = 'queued' AND lane = ? AND due <= ? ORDER BY due LIMIT ?"
    )
    return store.query(sql, lane, store.now(), limit)


class Claim:
    def __init__(self, store: Store, row: Mapping[str, Any]) -> None:
        self.store = store
        self.id: str = row["id"]
        self.attempt: int = row["attempts"]
        self.spec = parse_spec(row["spec"])
        self.is_suspect = bool(row["crashes"] >= SUSPECT_CRASHES)
        self.was_cancelled = bool(row["cancelling"])
        self.released_seq: int = row["released_seq"]  # messages still in the ledger are not logged before it
        self.resumed_seq: int = row["resumed_seq"]  # from where steps and time count
        self.base: str | None = row["base_commit"]
        self.head: str | None = row["head_commit"]  # what a worktree's HEAD should be
        self.branch: str | None = row["branch"]

    @classmethod
    def take(cls, store: Store, run_id: str, host: str, lane: str) -> "Claim | None":
        """None unless the run is queued and due."""
        with store.transaction():
            now = store.now()
            rows = store.query(
                "UPDATE runs SET status = 'running', host = ?, attempts = attempts + 1, updated = ? "
                "WHERE id = ? AND status = 'queued' AND lane = ? AND due <= ? RETURNING *",
                *(host, now, run_id, lane, now),
            )
            return cls(store, rows[0]) if rows else None

    def write(self, **values: object) -> None:
        """Raises `Lost`. Inside a transaction, the run then cannot change hands until that ends."""
        values["updated"] = self.store.now()
        columns = ", ".join(f"{name} = ?" for name in values)
        sql = f"UPDATE runs SET {columns} WHERE id = ? AND attempts = ? AND host IS NOT NULL"
        if not self.store.execute(sql, *values.values(), self.id, self.attempt):
            raise ClaimLost

    def save_work(self, work: WorktreeResult, head: str) -> None:
        patch, pack = (base64.b64encode(data).decode() for data in (work.patch, work.pack))
        with self.store.transaction():
            self.write(head_commit=head, last_commit=work.commit)
            self.store.execute("DELETE FROM run_work WHERE run = ?", self.id)
            self.store.execute("INSERT INTO run_work VALUES (?, ?, ?)", self.id, patch, pack)

    def release(self, ending: Ending) -> None:
        """What was said to the run in its last moments is not lost: it is queued again."""
        with self.store.transaction():
            self.write()
            for number in ending.settled:
                drop_message(self.store, self.id, number)
            status = self._final_status(ending.status)
            result = ending.result and as_json({**ending.result, "status": status})
            error = ending.error if status == ending.status else None
            seq = self.released_seq if ending.seq is None else ending.seq
            self.write(status=status, host=None, cancelling=0, released_seq=seq, result=result, error=error)

    def _final_status(self, status: RunStatus) -> RunStatus:
        unread = read_messages(self.store, self.id).values()
        answers = [message for message in unread if isinstance(message, Decide)]
        if (status == "waiting" and answers) or (status == "done" and len(unread) > len(answers)):
            status = "queued"
        [row] = self.store.query("SELECT cancelling FROM runs WHERE id = ?", self.id)
        return "cancelled" if row["cancelling"] and status in ("queued", "waiting") else status
