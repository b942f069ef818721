"""Picks a model, an effort and a step ceiling for a request, from cues in its English wording."""

import re

from pydantic import BaseModel, ConfigDict, Field

from .protocol import Effort

# An instruction stands at the start of a clause, perhaps after a polite word.
_COURTESY = r"(?:please|pls|just|now|also|let'?s|help me|we should|(?:can|could|would) (?:you|we))"
_FIRST = rf"(?:^|[.:!?\n] ?)(?:{_COURTESY} )*"
_ORDER = rf"(?:^|[.,;:!?\n] ?| - |\b(?:and|then|{_COURTESY}|(?:need|want|like) (?:you )?to) )"
_OPENING = r"(?:^|[.,:!] )"
_ASKS_WHICH = rf"{_OPENING}(?:where|what|which|who|when|how (?:many|much|long|big|old|often))(?:'?s)?\b"
_ASKS_WHETHER = rf"{_OPENING}(?:is|are|does|do|did|has|have|was)\b"
_ASKS_IF_POSSIBLE = rf"{_OPENING}(?:can|could|will|would|might|should|am)\b(?! you| we)"
_CHANGE = (
    "fix|repair|patch|correct|resolve|rename|change|update|upgrade|downgrade|bump|replace|remove|delete|drop"
    "|refactor|move|extract|inline|split|merge|simplify|clean|tidy|(?:re)?format|convert|migrate|port|switch"
    "|swap|set(?! up)|increase|decrease|raise|lower|reduce|enable|disable|turn|revert|undo|rewrite|reword"
    "|adjust|tweak|modify|edit|wrap|handle|stop|pin|sort|reorder|optimi[sz]e|speed up|get rid|use|apply|strip"
    "|dedup\\w*|silence|guard|allow|prevent|ensure|put(?! together)|pass|return|comment out|uncomment|shorten"
    "|improve|extend|rebase|commit|address|tighten|hide|take out|rip|break|make (?:it|the|this|them|sure)"
)
_CREATE = (
    "write|create|generate|build|scaffold|implement|draft|design|set up|bootstrap|produce|compose|develop"
    "|make (?:me )?an?|(?:put|throw) together|(?:whip|spin|code|mock|stand|knock) up|come up with|prototype"
    "|author|start an?|document|init|initiali[sz]e|sketch|prepare an?|define an?|new"
)
_JUDGE = (
    "review|audit|analy[sz]e|assess|evaluate|diagnose|debug|profile|critique|inspect|examine|estimate|verify"
    "|(?:sanity|double).check|(?:look|go) over|figure out|work out|measure|rate|identify|spot|reason|flag"
    "|point out|track down|judge|rank|poke holes|benchmark|interpret|scan"
)
_GATHER = (
    "research|survey|explore|look (?:into|up)|read (?:up|through|about)|dig (?:into|through|up)|find out"
    "|gather|collect|map|study|learn|catalog\\w*|recommend|summari[sz]e|(?:walk|take|talk) me|trace|describe"
    "|teach me|tell me (?:about|how)|brief me|outline|see how"
)
_FETCH = "show|list|print|find|locate|grep|open|display|count|cat|search|remind me|point me|run|git|ls"
_ARTEFACT = (
    r"(?:test|suite|script|module|class|component|page|endpoint|service|app|cli|tool|command|readme|guide"
    r"|dockerfile|makefile|workflow|pipeline|template|migration|schema|library|plugin|feature|tutorial|form"
    r"|dashboard|client|server|parser|generator|benchmark|fixture|doc|documentation|screen|system|bot|liner"
    r"|function|regex|query|hook|middleware|api|chart|extension|program|example|diagram|job|wrapper|site"
    r"|game)s?\b"
)
_CHOICES = r"(?:librar|framework|crate|packages|tools?\b|services|databases|orm\b|providers|options)"
_OUTSIDERS = (
    r"(?:people|others|everyone|community|industry|(?:other|popular|similar|big|large|most) (?:\S+ ){0,2}"
    r"(?:projects|tools|teams|companies|frameworks|apps|languages))\b"
)
# For each kind of request, the patterns that suggest it and their weights. They see lower-case text.
# Check a change with benchmarks/routing.py.
CUES: dict[str, list[tuple[int, str]]] = {
    "edit": [
        (7, rf"{_FIRST}(?:{_CHANGE})\b"),
        (4, rf"{_ORDER}(?:{_CHANGE})\b"),
        (4, rf"{_ORDER}(?:add|insert|append|make(?! (?:me )?an? ))\b"),
        (3, r"\b(?:instead of|should(?:n't| not)? (?:be|return|use|say)|typo|no longer|needs? to be)\b"),
        (8, r"\b(?:and|then|please) (?:fix|patch|repair)\b|\bfix (?:it|this|that|them)\b"),
        (7, rf"{_ORDER}(?:get|make) .* (?:to )?(?:pass|passing|green|work|working|compile)\b"),
    ],
    "generation": [
        (8, rf"{_FIRST}(?:{_CREATE})\b"),
        (5, rf"{_ORDER}(?:{_CREATE})\b"),
        (6, rf"(?:^|\b(?:add|need|want|like|give me|get me) )(?:an?|some|new) (?:\S+ ){{0,3}}{_ARTEFACT}"),
        (5, r"\badd (?:\S+ ){0,2}(?:tests|support|login|authentication|integration|mode)\b"),
        (3, r"\b(?:from scratch|a new|brand.new|boilerplate|skeleton|starter|greenfield)\b"),
        (3, r"\b(?:i|we)(?: need| want|'d like| would like) (?:an?|some)\b"),
        (4, rf"^(?!the |this |add )(?:\w+ ){{0,3}}{_ARTEFACT} (?:that|which|to|for|in)\b[^?]*$"),
        (3, r"^(?:an? |add an? |\S+ (?:\S+ )?for an? )[^?]*$"),
        (8, rf"\b(?:into an? (?:\S+ )?{_ARTEFACT}|with (?:\S+ )?tests\W*$)|^(?:release notes|changelog)\b"),
    ],
    "analysis": [
        (6, rf"{_ORDER}(?:{_JUDGE})\b"),
        (6, r"\bwhy\b|\bhow come\b|\broot.cause|\bthe (?:reason|cause)\b|\bto blame\b|\bculprit"),
        (6, r"\bwhat(?:'s| is| \w+ be| went)? (?:caus|wrong|going (?:on|wrong)|happen|explain|mak)"),
        (4, r"\b(?:don'?t|do not|without|no) (?:chang|fix|edit|touch|modify)\w*(?: any| it| the code|\W*$)"),
        (6, r"\bwhat (?:would|could|will|might) (?:break|happen|go)|\bdo you (?:think|make|see|agree)"),
        (3, _ASKS_IF_POSSIBLE),
        (5, r"\b(?:correct(?:ly)?|properly|enough|ever|really|actually|reasonable|worth|match|robust)\b.*\?"),
        (
            5,
            r"\b(?:bottleneck|vulnerab|races?\b|deadlock|leak|complexity|smell|risk|safe\b|secure\b|flaw|weak"
            r"|injection|edge cases|regress|impact|maintainab|sound\b|bugs\b|problems|holes|gaps|debt"
            r"|over.?engineer|opinion|feedback|thoughts|make sense|concerns|scale\b|suspicious|fragile"
            r"|anything (?:wrong|off)|(?:am i|did i|i'm) miss|your take|how (?:well|good|bad|likely|hard)"
            r"|exploit|quality)",
        ),
        (3, r"\b(?:check (?:whether|if|that|for)|investigate|look at|crash|hangs?\b|slow|flaky|spik|fail)"),
        (6, r"\bwhat you think|\b(?:take|have) a look|\btell me (?:whether|if)\b|\bany (?:idea|clue)"),
        (6, r"\b(?:look|check|hunt)(?: \S+){0,4} for (?!an? |the )|\b(?:find|see) (?:out )?what\W*$"),
        (
            5,
            rf"{_ASKS_WHETHER}.*\b(?:break|affect|hurt|cause|introduce|handle|cover|right|okay|good)\b",
        ),
        (
            5,
            r"\b(?:doubles|grows|growing|keeps \w+ing|randomly|sometimes|intermittent|something is)",
        ),
    ],
    "research": [
        (6, rf"{_ORDER}(?:{_GATHER})\b"),
        (
            6,
            r"\b(?:best (?:practices?|way)|alternatives?|replacement for|state of|prior art|pros and cons"
            r"|trade-?offs|overview|the web|online|papers|literature|ecosystem|landscape|out there|tour\b"
            r"|recommend|these days|nowadays|approaches|strategies|techniques|ways (?:to|of)|what'?s new"
            r"|breaking changes|up to speed|would it take|involved in|changed between|typically|usually"
            r"|big picture|high.level|fit together|rundown|primer|background on|history of|worth using)",
        ),
        (5, rf"\b(?:which|what|find|any|good|best|the|our) (?:\S+ ){{0,2}}{_CHOICES}(?! is | are | do)"),
        (5, _OUTSIDERS),
        (5, r"\b(?:compar(?:e|ed|es|ison)|versus|vs\b|differences? between|differ\b)"),
        (5, r"\bshould (?:we|i) (?:use|pick|choose|go|adopt|switch)|\b(?:would|best) (?:suit|fit)"),
        (4, rf"\bhow (?:does|do|is|are|can|should|would|.* works?)\b|{_ORDER}explain\b|\bunderstand"),
        (
            3,
            r"\b(?:investigate|official|upstream|rfc|docs (?:say|and|for|on)|architecture|across|standard)\b",
        ),
        (
            7,
            r"\b(?:convention|familiar|onboard|need to know|adopting|anyone (?:else|has)|forks? of)",
        ),
        (5, r"\b(?:(?:standard|idiomatic|common|usual|right) way|and how|each (?:one|of)|end.to.end)\b"),
    ],
    "lookup": [
        (4, _ASKS_WHICH),
        (5, rf"{_FIRST}(?:{_FETCH})\b"),
        (4, _ASKS_WHETHER),
        (4, r"\b(?:(?:tell|give|get) me|(?:i )?need|i forgot) (?:the|what|where|which)\b"),
        (5, r"\bhow do (?:i|we|you) (?:run|start|build|install|launch)\b"),
        (2, r"\b(?:defined|declared|located|version|default|signature|port|path|value|name of|usages)\b"),
        (3, r"^any\b.*\?$"),
        (2, r"^(?!is |are |does |do )(?:\S+ ){0,5}\S+\?$"),
    ],
}
# edit: change what exists. analysis: judge or diagnose, changing nothing. generation: make something new.
# research: gather from many places, or from outside. lookup: one fact.
# A tie goes to the earlier one, so the small model gets a request only on evidence.
CATEGORIES = ("edit", "analysis", "generation", "research", "lookup")
MAX_CHARACTERS = 600  # from each end: what lies between is usually a pasted log
MAX_LOOKUP_WORDS = 30
STRONG_CUE = 5
_SMALL_TALK = re.compile(
    r"(?:(?:hi|hello|hey|there|thanks?|you|great|nice|cool|perfect|good|looks|work|morning|bye|no"
    r"|never ?mind)\b\W*)*"
)
_INQUIRY = re.compile(r"(?:explain|describe|does|how|what|why)\b[^.!?\n]*[.?]?")
# A clause that opens with a verb of change, in a sentence that is no question and asks for no explanation.
_COMMAND = re.compile(
    r"(?:^|[.!?] |\n)(?!explain|describe|tell|show|how|what|why)"
    r"(?:[^.!?\n]*?(?:[,;:]| and| then) )?(?:please )?"
    r"(?:add|change|move|replace|rename|fix|remove|delete|set|update|turn|implement|bump)"
    r" [^.!?\n]*(?:[.!\n]|$)"
)


def classify(text: str) -> str:
    """The request's category, one of `CATEGORIES`."""
    scores = _scores(_prose(text))
    return max(CATEGORIES, key=lambda category: scores[category])


def asks_for_change(text: str) -> bool:
    """Whether a prompt asks for files to change. Without any cue, as in another language, it does.

    The exceptions are questions, thanks, and requests only to look at something.
    """
    prose = _prose(text)
    if text.startswith("/") or _SMALL_TALK.fullmatch(prose) or _INQUIRY.fullmatch(prose):
        return False
    if _COMMAND.search(prose):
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


class Route(BaseModel):
    """The model, effort and step limit for a category of request. It cannot change permissions."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    model: str = Field(default="main", min_length=1)  # a role, or a model's name
    effort: Effort | None = None
    max_steps: int | None = Field(default=None, gt=0)


# Not validated, since building the validator would slow every start.
DEFAULT_ROUTES: dict[str, Route] = {
    "lookup": Route.model_construct(model="fast", effort="low", max_steps=25),
    "edit": Route.model_construct(model="main", effort="medium", max_steps=150),
    "research": Route.model_construct(model="main", effort="medium", max_steps=80),
    "analysis": Route.model_construct(model="main", effort="high", max_steps=100),
    "generation": Route.model_construct(model="main", effort="medium", max_steps=250),
}
