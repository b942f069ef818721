"""What has been said to a run and is not yet in its log. It stays here until it is, so no crash loses it."""

import json
from dataclasses import dataclass
from typing import Literal

from agent_tui_sessions.records import Answer
from agent_tui_sessions.store import Store

from .records import Decide
from .schema import as_json


@dataclass(frozen=True)
class RunMessage:
    kind: Literal["prompt", "steer"]  # a prompt starts a turn of its own
    text: str


def put_message(store: Store, run_id: str, message: RunMessage | Decide) -> None:
    """Call it in a transaction. The run's row numbers its messages, and shows its host that one has come."""
    [row] = store.query("UPDATE runs SET posted = posted + 1 WHERE id = ? RETURNING posted", run_id)
    kind: str
    if isinstance(message, RunMessage):
        kind, body = message.kind, as_json({"text": message.text})
    else:
        answer = message.answer.model_dump()
        kind, body = (
            "decide",
            as_json({"request": message.request_seq, "answer": answer, "mode": message.mode}),
        )
    store.execute("INSERT INTO run_messages VALUES (?, ?, ?, ?)", run_id, row["posted"], kind, body)


def read_messages(store: Store, run_id: str) -> dict[int, RunMessage | Decide]:
    """By number, oldest first."""
    rows = store.query("SELECT number, kind, body FROM run_messages WHERE run = ? ORDER BY number", run_id)
    messages: dict[int, RunMessage | Decide] = {}
    for row in rows:
        body = json.loads(row["body"])
        if row["kind"] == "decide":
            messages[row["number"]] = Decide(body["request"], Answer(**body["answer"]), body["mode"])
        else:
            messages[row["number"]] = RunMessage(row["kind"], body["text"])
    return messages


def drop_message(store: Store, run_id: str, number: int) -> None:
    store.execute("DELETE FROM run_messages WHERE run = ? AND number = ?", run_id, number)
