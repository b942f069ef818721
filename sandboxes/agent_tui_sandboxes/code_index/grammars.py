"""Loads grammars from their wheels, and parses within a limit of processor time."""

import time
from functools import cache
from importlib import import_module

from tree_sitter import Language, Parser, Query, Tree

from .languages import LANGUAGES, QUERY_FOLDER

PARSE_SECONDS = 3.0
_PIECE_BYTES = 2048


@cache
def _grammar(language: str) -> Language:
    known = LANGUAGES[language]
    return Language(getattr(import_module(known.module), known.loader)())


@cache
def query_for(language: str) -> Query:
    files = (QUERY_FOLDER / f"{name}.scm" for name in LANGUAGES[language].queries.split())
    return Query(_grammar(language), "".join(file.read_text() for file in files))


def parse(language: str, text: bytes) -> Tree:
    """Raises TimeoutError. Recovering from errors can take quadratic time, so the text is fed in pieces."""
    parser = Parser(_grammar(language))
    deadline = time.thread_time() + PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        if time.thread_time() > deadline:
            return b""
        end = offset + _PIECE_BYTES
        while end < len(text) and text[end] & 0xC0 == 0x80:  # never cut a character in two
            end += 1
        return text[offset:end]

    tree = parser.parse(read)
    if time.thread_time() > deadline:
        raise TimeoutError
    return tree
