"""Tells what kind of work a request asks for, from weighted cues in its English wording."""

import re
from collections import Counter
from typing import NamedTuple

# lookup: one fact. edit: change what exists. research: gather from many places or from outside.
# analysis: judge or diagnose, changing nothing. generation: make something new.
# A tie goes to the earlier one, so the small model gets a request only on evidence.
CATEGORIES = ("edit", "analysis", "generation", "research", "lookup")

MAX_CHARACTERS = 600  # from each end: what lies between is usually a pasted log
MAX_LOOKUP_WORDS = 30


class Cue(NamedTuple):
    category: str
    weight: int
    pattern: str


# An order stands at the start of a clause, perhaps after a courtesy.
_ORDER = (
    r"(?:^|[.,;:!?\n] ?| - |\b(?:and|then|please|pls|just|now|also|let'?s|(?:can|could|would) (?:you|we)"
    r"|(?:need|want|like) (?:you )?to|help me|we should) )"
)
_CHANGE = (
    "fix|repair|patch|correct|resolve|rename|change|update|upgrade|downgrade|bump|replace|remove|delete|drop"
    "|refactor|move|extract|inline|split|merge|simplify|clean|tidy|(?:re)?format|convert|migrate|port|switch"
    "|swap|set|increase|decrease|raise|lower|reduce|enable|disable|turn|revert|undo|rewrite|reword|adjust"
    "|tweak|modify|edit|wrap|handle|stop|pin|sort|reorder|optimi[sz]e|speed up|get rid|use|apply|strip|cache"
    "|dedup\\w*|silence|guard|allow|prevent|ensure|put|pass|return|comment out|uncomment|shorten|improve"
    "|extend|rebase|commit|address|tighten|translate|hide|bring|take out|pull|break"
)
_CREATE = (
    "write|create|generate|build|scaffold|implement|draft|design|set up|bootstrap|produce|compose|develop"
    "|make (?:me )?an?|put together|whip up|spin up|code up|come up with|prototype|author|start an?|document"
)
_JUDGE = (
    "review|audit|analy[sz]e|assess|evaluate|diagnose|debug|profile|critique|inspect|examine|estimate|verify"
    "|(?:sanity|double).check|look over|go over|figure out|work out|measure|rate|identify|spot|reason"
)
_GATHER = (
    "research|survey|explore|look into|read up|read through|dig (?:into|through)|find out|gather|collect"
    "|map|study|learn|catalog\\w*|recommend|summari[sz]e|walk me|trace|describe|teach me"
)
_ARTEFACT = (
    r"(?:tests?|suite|script|module|class|component|page|endpoint|service|app|cli|tool|command|readme|guide"
    r"|dockerfile|makefile|workflow|pipeline|template|migration|schema|library|plugin|feature|tutorial|form"
    r"|dashboard|client|server|parser|generator|benchmark|fixtures?|docs|documentation|screen|system|bot)\b"
)

_CUES = (
    Cue("edit", 6, rf"{_ORDER}(?:{_CHANGE})\b(?! up an? | together)"),
    Cue("edit", 4, rf"{_ORDER}(?:add|insert|append|make(?! (?:me )?an? ))\b"),
    Cue("edit", 2, r"\b(?:instead of|should(?:n't| not)? (?:be|return|use|say)|typo|no longer|needs? to)\b"),
    Cue("edit", 3, r"\b(?:fix (?:it|this|that|them)|(?:tests?|ci|build) (?:to )?(?:pass|green))\b"),
    Cue("generation", 6, rf"{_ORDER}(?:{_CREATE})\b"),
    Cue("generation", 5, rf"\b(?:add|need|want|like|give me) (?:an?|some|new|unit) (?:\S+ ){{0,3}}{_ARTEFACT}"),
    Cue("generation", 5, r"\badd (?:\w+ )?tests\b"),
    Cue("generation", 2, r"\b(?:from scratch|a new|brand.new|boilerplate|skeleton|starter|greenfield)\b"),
    Cue("generation", 2, r"\bi(?: need| want|'d like| would like) (?:an?|some)\b"),
    Cue("analysis", 5, rf"{_ORDER}(?:{_JUDGE})\b"),
    Cue("analysis", 5, r"\bwhy\b|\bhow come\b|\broot.cause|\bwhat(?:'s| is| could be)? (?:caus|wrong|going on)"),
    Cue("analysis", 4, r"\b(?:don'?t|do not|without) (?:chang|fix|edit|touch|modify)\w* (?:any|it|the code)"),
    Cue("analysis", 4, r"\bwhat (?:would|could|will|might) (?:break|happen|go)|\bwhat do you (?:think|make)"),
    Cue("analysis", 3, r"^(?:is|are|does|do|can|could|would|will)\b(?! you).*\b(?:correct|right|enough|ever|really)"),
    Cue(
        "analysis",
        3,
        r"\b(?:bottleneck|vulnerab|race\b|races\b|deadlock|leak|complexity|smell|risk|safe\b|secure\b|flaw|weak"
        r"|injection|edge cases|regress|flaky|slow|impact|maintainab|sound\b|bugs\b|problems|holes|gaps"
        r"|over.?engineer|opinion|feedback|make sense|concerns|scale\b|suspicious|anything wrong)",
    ),
    Cue("analysis", 2, r"\b(?:check (?:whether|if|that|for)|investigate|look at|crash|hangs?\b|fail|how (?:well|good|bad))"),
    Cue("research", 5, rf"{_ORDER}(?:{_GATHER})\b"),
    Cue(
        "research",
        5,
        r"\b(?:best (?:practices?|way)|alternatives?|options (?:for|are|do|exist)|state of the art|prior art"
        r"|pros and cons|trade-?offs|overview|the web|online|papers|literature|ecosystem|landscape|out there"
        r"|(?:other|popular|similar) (?:\w+ )?(?:projects|tools|teams|companies|frameworks|people)|tour\b"
        r"|recommended|these days|nowadays|approaches|what'?s new|breaking changes|up to speed|end.to.end\W*$)",
    ),
    Cue("research", 4, r"\b(?:which|what|find|any|good) (?:\S+ ){0,3}(?:librar|framework|crates?\b|tools|services)"),
    Cue("research", 3, r"\b(?:compare[sd]?|comparison|versus|vs\b|differences? between|differ\b|should (?:we|i) (?:use|pick|choose|go))"),
    Cue("research", 3, rf"\bhow (?:does|do|is|are|can|should|would)\b|{_ORDER}(?:explain|understand)\b"),
    Cue("research", 2, r"\b(?:investigate|look up|official|upstream|rfc|the docs|release notes|architecture|across)\b"),
    Cue("lookup", 3, r"^(?:\w+[,:] )?(?:where|what|which|who|when|how (?:many|much|long|big|old))(?:'?s)?\b"),
    Cue("lookup", 4, rf"{_ORDER}(?:show|list|print|find|locate|grep|open|display|count|cat|search|remind me|point me)\b"),
    Cue("lookup", 2, r"^(?:is|are|does|do|did|has|have)\b|\b(?:tell|give|get) me (?:the|what|where|which)\b"),
    Cue("lookup", 2, r"\bhow do i (?:run|start|build|install)\b"),
    Cue("lookup", 2, r"\b(?:defined|declared|located|version|default|signature|port|path|value|name of|command)\b"),
)  # fmt: skip


def classify(text: str) -> str:
    prose = _prose(text)
    scores: Counter[str] = Counter()
    for cue in _CUES:
        if re.search(cue.pattern, prose):
            scores[cue.category] += cue.weight
    # A wrong "lookup" costs most, since it gets the small model and few steps.
    if len(prose.split()) > MAX_LOOKUP_WORDS:
        scores["lookup"] = 0
    return max(CATEGORIES, key=lambda category: scores[category])


def _prose(text: str) -> str:
    if len(text) > 2 * MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n{text[-MAX_CHARACTERS:]}"
    # Words inside code are not the user's request.
    text = re.sub(r"```.*?(?:```|$)|`[^`\n]*`|\w[\w/-]*(?:[./_]\w+)+", "X", text, flags=re.DOTALL)
    return re.sub(r"[ \t\r]+", " ", text).strip().lower().replace("’", "'")
