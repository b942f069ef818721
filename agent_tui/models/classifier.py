"""Tells what kind of work a request asks for, from weighted cues in its English wording."""

import re

from .cues import CUES

# edit: change what exists. analysis: judge or diagnose, changing nothing. generation: make something new.
# research: gather from many places, or from outside. lookup: one fact.
# A tie goes to the earlier one, so the small model gets a request only on evidence.
CATEGORIES = ("edit", "analysis", "generation", "research", "lookup")

MAX_CHARACTERS = 600  # from each end: what lies between is usually a pasted log
MAX_LOOKUP_WORDS = 30
STRONG_CUE = 5

_COURTESY = re.compile(
    r"(?:(?:hi|hello|hey|there|thanks?|you|great|nice|cool|perfect|good|looks|work|morning|bye|no"
    r"|never ?mind)\b\W*)*"
)
_INQUIRY = re.compile(r"(?:explain|describe|does|how|what|why)\b[^.!?\n]*[.?]?")
# A clause that opens with a verb of change, in a sentence that is no question and asks for no explanation.
_ORDER = re.compile(
    r"(?:^|[.!?] |\n)(?!explain|describe|tell|show|how|what|why)"
    r"(?:[^.!?\n]*?(?:[,;:]| and| then) )?(?:please )?"
    r"(?:add|change|move|replace|rename|fix|remove|delete|set|update|turn|implement|bump)"
    r" [^.!?\n]*(?:[.!\n]|$)"
)


def classify(text: str) -> str:
    scores = _scores(_prose(text))
    return max(CATEGORIES, key=lambda category: scores[category])


def asks_for_change(text: str) -> bool:
    """Wording with no cue at all, as in another language, counts unless it only asks, looks or thanks."""
    prose = _prose(text)
    if text.startswith("/") or _COURTESY.fullmatch(prose) or _INQUIRY.fullmatch(prose):
        return False
    if _ORDER.search(prose):
        return True
    scores = _scores(prose)
    if any(scores.values()):
        return max(CATEGORIES, key=lambda category: scores[category]) in ("edit", "generation")
    return not re.search(r"[?？؟]|^(?:look|see|check|read|inspect|try|verify)\b", prose)


def _scores(prose: str) -> dict[str, int]:
    scores = {
        category: sum(weight for weight, pattern in cues if re.search(pattern, prose))
        for category, cues in CUES.items()
    }
    # A wrong "lookup" costs most, since it gets the small model and few steps.
    # Its cues are the mere form of a question, which counts for less than what the question is about.
    if len(prose.split()) > MAX_LOOKUP_WORDS or max(scores["analysis"], scores["research"]) >= STRONG_CUE:
        scores["lookup"] = 0
    return scores


def _prose(text: str) -> str:
    if len(text) > 2 * MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n{text[-MAX_CHARACTERS:]}"
    # Words inside code, paths and names are not the user's request.
    text = re.sub(r"```.*?(?:```|$)|`[^`\n]*`|\b\w[\w-]*(?:[./_][\w-]+)+", "X", text, flags=re.DOTALL)
    return re.sub(r"[ \t\r]+", " ", text).strip().lower().replace("’", "'")
