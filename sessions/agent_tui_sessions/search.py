"""Full-text search over titles, messages, commands, their output and their diffs."""

import re
from dataclasses import dataclass

from .events import ModelResponse, UserMessage, parse_event
from .store import NO_LIMIT, SessionInfo, Store

MAX_TERMS = 16


@dataclass(frozen=True)
class Hit:
    """A session that matches a search, with the text around its best match."""

    session: SessionInfo
    snippet: str


def terms(text: str) -> list[str]:
    """Splits a query into words and "quoted phrases". There are no other operators."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    found = (phrase or word for phrase, word in re.findall(r'"([^"]*)"|([^\s"]+)', printable))
    return [term for term in found if re.search(r"[^\W_]", term)][:MAX_TERMS]


def search(store: Store, text: str, among: list[SessionInfo] | None = None, limit: int = 50) -> list[Hit]:
    """The sessions that contain every term, newest first. A term also matches as a prefix of a word."""
    wanted = terms(text)
    sessions = store.sessions() if among is None else among
    for term in wanted:
        holders = store.sessions_with(term)
        sessions = [it for it in sessions if it.id in holders or term.casefold() in it.title.casefold()]
    if not wanted or not sessions:
        return []
    sessions = sessions[:limit]
    snippets = store.snippets(wanted, {info.id for info in sessions})
    return [Hit(info, snippets.get(info.id) or info.title) for info in sessions]


def latest_messages(store: Store, session_id: str, limit: int) -> list[UserMessage | ModelResponse]:
    """The last messages that have text, oldest first, without reading the whole log."""
    sql = """
        SELECT body FROM events WHERE session = ? AND seq < ? AND type IN ('user_message', 'model_response')
        ORDER BY seq DESC LIMIT 50
    """
    found: list[UserMessage | ModelResponse] = []
    before = NO_LIMIT
    while len(found) < limit and (rows := store.query(sql, session_id, before)):
        events = [parse_event(row["body"]) for row in rows]
        found += [it for it in events if isinstance(it, UserMessage | ModelResponse) and it.text]
        before = events[-1].seq
    return found[:limit][::-1]
