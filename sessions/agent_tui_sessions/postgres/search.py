"""Full-text search of sessions. Words are split here, as SQLite splits them, whatever the server's locale."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ..store import SNIPPET_WORDS
from .connection import Connection

if TYPE_CHECKING:
    from ..events import Event

MAX_CHARACTERS = 200_000  # of one event; a tsvector holds a megabyte
_MAX_WORD = 200
_SEARCHED = ("user_message", "model_response", "tool_finished", "note", "checked")
_WORD = re.compile(r"[^\W_]+")
_ACCENT = re.compile("[\u0300-\u036f]")
# The index finds the events with all the words, and `strpos` those that have them in a row.
_HAS_WORDS = "array_to_tsvector(string_to_array(words, ' ')) @@ ?::tsquery"
_HAS_PHRASE = "strpos(' ' || words || ' ', ?) > 0"


def text_of(event: "Event") -> str:
    inner = event.event if event.type == "delegated" else event
    fields = ("title", "command", "text", "output", "diff") if inner.type in _SEARCHED else ()
    return "\n".join(filter(None, (getattr(inner, name, "") for name in fields)))


def words_of(text: str) -> str:
    """The words of a text, in lower case and without accents, with one space between them."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", text[:MAX_CHARACTERS].lower()))
    return " ".join(word[:_MAX_WORD] for word in _WORD.findall(plain))[:MAX_CHARACTERS].strip()


def sessions_with(db: Connection, term: str) -> set[str]:
    if not words_of(term):
        return set()
    sql = f"SELECT DISTINCT session FROM events WHERE {_HAS_WORDS} AND {_HAS_PHRASE}"
    return {row["session"] for row in db.query(sql, _query(term), _phrase(term))}


def snippets(db: Connection, terms: Sequence[str], session_ids: Collection[str]) -> dict[str, str]:
    """A few words around each session's best match, which is its shortest event with the most terms."""
    from ..events import parse_event

    rows = [_phrase(term) for term in terms if words_of(term)]
    if not rows:
        return {}
    held = " + ".join([f"({_HAS_PHRASE})::int"] * len(rows))
    sql = f"""
        SELECT DISTINCT ON (session) session, body
        FROM events, LATERAL (SELECT {held} AS held) AS terms
        WHERE session = ANY(?) AND held > 0 ORDER BY session, held DESC, octet_length(words), seq
    """
    best = db.query(sql, *rows, list(session_ids))
    return {row["session"]: _around(text_of(parse_event(row["body"])), rows) for row in best}


def _phrase(term: str) -> str:
    """The text to look for in `words`. A single letter must match a whole word, not a prefix."""
    return f" {words_of(term)}" + ("" if len(term) > 1 else " ")


def _query(term: str) -> str:
    return " & ".join(f"'{word}'" for word in words_of(term).split()) + (":*" if len(term) > 1 else "")


def _around(text: str, rows: Sequence[str]) -> str:
    pieces = text[:MAX_CHARACTERS].split()
    starts = [f" {row.split()[0]}" for row in rows]
    hits = (at for at, piece in enumerate(pieces) if any(it in f" {words_of(piece)}" for it in starts))
    start = max(0, min(next(hits, 0) - SNIPPET_WORDS // 3, len(pieces) - SNIPPET_WORDS))
    shown = " ".join(piece[:_MAX_WORD] for piece in pieces[start : start + SNIPPET_WORDS])
    return "…" * (start > 0) + shown + "…" * (start + SNIPPET_WORDS < len(pieces))
