"""Splits text into search terms, and hashes it so that near-duplicates are equal."""

import hashlib
import re
import unicodedata

_COMMON = frozenset(
    re.findall(
        r"\w+",
        """
        a about all also am an and any are as at be been but by can could d did do does for from had has have
        how i if in into is it its just let ll m may me my no not of on or our please re s should so some t
        than that the their them then there these they this those to us ve was we were what when where which
        who why will with would you your
        """,
    )
)
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")

_PREAMBLE = re.compile(r"^(?:please )?(?:(?:note|remember|keep in mind)(?: that |: ))?", re.IGNORECASE)
_CONTRACTION = re.compile(r"\b(do|does|did|is|are|was|were|has|have|should|must)n't\b", re.IGNORECASE)
# A word of prose, with the punctuation around it. Anything else may be code, and is compared exactly.
_PROSE = re.compile(r"""["'`(]*([A-Z]?[a-z]*|\d+)["'`)]*[.,;!]?""")
_ARTICLES = ("a", "an", "the")


def indexed(text: str) -> str:
    """The text to index: adds the parts of camelCase names, and cuts Chinese or the like into pairs."""
    text = _UNSPACED.sub(_pairs, unicodedata.normalize("NFKC", text))
    parts = [_HUMP.sub(" ", word) for word in _WORD.findall(text) if _HUMP.search(word)]
    return " ".join([text, *parts])


def terms(text: str) -> list[str]:
    """The distinct words that are worth searching for."""
    words = (word.lower() for word in _WORD.findall(indexed(text)))
    return list(dict.fromkeys(word for word in words if word not in _COMMON))


def gist(text: str) -> str:
    """A hash that ignores capitals, spacing, articles, quotes and closing punctuation.

    Embeddings cannot find duplicates: "port 5432" and "port 5433" are closer than most paraphrases.
    """
    text = " ".join(unicodedata.normalize("NFC", text).translate(str.maketrans("‘’“”", "''\"\"")).split())
    text = _CONTRACTION.sub(r"\1 not", _PREAMBLE.sub("", text))
    words = [_plain(word, position) for position, word in enumerate(re.sub(r"(?<=\w)\.$", "", text).split())]
    return hashlib.sha256(" ".join(word for word in words if word not in _ARTICLES).encode()).hexdigest()[:32]


def _plain(word: str, position: int) -> str:
    match = _PROSE.fullmatch(word)
    if not match or not match[1]:
        return word
    # After the first word, case matters: `Make` is not `make`, and "plan A" is not "a plan".
    return match[1].lower() if position == 0 or match[1] == "The" else match[1]


def _pairs(run: re.Match[str]) -> str:
    return " " + " ".join(run[0][start : start + 2] for start in range(max(len(run[0]) - 1, 1))) + " "
