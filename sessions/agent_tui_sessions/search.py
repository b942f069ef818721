"""Full-text search over titles, messages, commands, their output and their diffs."""

import json
import re
from dataclasses import dataclass

from .events import ModelResponse, UserMessage, parse_event
from .store import SessionInfo, Store

MAX_TERMS = 16
SNIPPET_WORDS = 16
_MATCHES = "FROM search CROSS JOIN events ON events.id = search.rowid WHERE search MATCH ?"


@dataclass(frozen=True)
class Hit:
    session: SessionInfo
    snippet: str


def terms(text: str) -> list[str]:
    """Words and "quoted phrases". Nothing else in the text has a meaning of its own."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    found = (phrase or word for phrase, word in re.findall(r'"([^"]*)"|([^\s"]+)', printable))
    return [term for term in found if re.search(r"[^\W_]", term)][:MAX_TERMS]


def search(store: Store, text: str, project: str | None = None, limit: int = 50) -> list[Hit]:
    """The sessions that hold every term somewhere, newest first. A term also matches as a word's start."""
    wanted = terms(text)
    sessions = store.sessions(project) if wanted else []
    for term in wanted:
        holders = {
            row["session"] for row in store.query(f"SELECT DISTINCT session {_MATCHES}", _quoted(term))
        }
        sessions = [it for it in sessions if it.id in holders or term.casefold() in it.title.casefold()]
    if not sessions:
        return []
    sessions = sessions[:limit]
    snippets = _snippets(store, " OR ".join(map(_quoted, wanted)), {info.id for info in sessions})
    return [Hit(info, snippets.get(info.id) or info.title) for info in sessions]


def latest_messages(store: Store, session_id: str, limit: int) -> list[UserMessage | ModelResponse]:
    """The last messages that have text, oldest first, without reading the whole log."""
    rows = store.query(
        "SELECT body FROM events WHERE session = ? AND type IN ('user_message', 'model_response') "
        "AND json_extract(body, '$.text') != '' ORDER BY seq DESC LIMIT ?",
        session_id,
        limit,
    )
    events = (parse_event(row["body"]) for row in reversed(rows))
    return [event for event in events if isinstance(event, UserMessage | ModelResponse)]


def _quoted(term: str) -> str:
    """One letter starts so many words that matching them all would be slow, and tell nothing."""
    return f'"{term}"*' if len(term) > 1 else f'"{term}"'


def _snippets(store: Store, query: str, session_ids: set[str]) -> dict[str, str]:
    """From each session's best match."""
    worst_first = store.query(f"SELECT session, events.id {_MATCHES} ORDER BY rank DESC", query)
    best = {row["session"]: row["id"] for row in worst_first if row["session"] in session_ids}
    # The plus sign makes this one pass over the matches, rather than a new search for each id.
    rows = store.query(
        f"SELECT session, snippet(search, 0, '', '', '…', {SNIPPET_WORDS}) AS text {_MATCHES} "
        "AND +search.rowid IN (SELECT value FROM json_each(?))",
        query,
        json.dumps(list(best.values())),
    )
    return {row["session"]: " ".join(row["text"].split()) for row in rows}
