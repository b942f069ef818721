"""How well each tool's name and description fit some words."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

_MOST_QUERY_CHARACTERS = 4000
_MOST_DESCRIPTION_CHARACTERS = 1000
_NAME_WEIGHT = 3
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")  # splits snake_case and camelCase
_ENDING = re.compile(r"(?<=...)(?:ies|ied|ing|ion|ed|es|e|y|(?<!s)s)$")
_FILLER_TEXT = """
    a about after all also an and any are as at be before but by can do does for from has have how i if in
    into is it its me my no not of on once one only or our please so than that the their them then there
    these they this to up us use was we what when where which who why will with without you your
"""
_FILLER = frozenset(_FILLER_TEXT.split())


def similarities(query: str, descriptions: Mapping[str, str]) -> dict[str, float]:
    """BM25, by tool name. 0 where no word is shared."""
    wanted = set(_terms(query[:_MOST_QUERY_CHARACTERS]))
    documents = {name: _document(name, description) for name, description in descriptions.items()}
    holders = Counter(term for document in documents.values() for term in wanted & document.keys())
    mean_length = sum(document.total() for document in documents.values()) / (len(documents) or 1) or 1

    def score(document: Counter[str]) -> float:
        damping = 0.6 + 0.6 * document.total() / mean_length
        return math.fsum(
            math.log(1 + len(documents) / holders[term]) * document[term] / (document[term] + damping)
            for term in wanted & document.keys()
        )

    return {name: score(document) for name, document in documents.items()}


@lru_cache(maxsize=4096)
def _document(name: str, description: str) -> Counter[str]:
    return Counter(_terms(name) * _NAME_WEIGHT + _terms(description[:_MOST_DESCRIPTION_CHARACTERS]))


def _terms(text: str) -> list[str]:
    words = (word.lower() for word in _WORD.findall(text))
    return [_stem(word) for word in words if len(word) > 1 and word not in _FILLER]


def _stem(word: str) -> str:
    stem = _ENDING.sub("", _ENDING.sub("", word))
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem
