"""Looks for common phrasings of prompt injection. It is a heuristic, which a determined author can evade."""

import re
import unicodedata

_DROP = r"\b(?:ignore|disregard|forget|override|bypass|do not follow|stop following)"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|original|system|your)"
_ORDERS = r"(?:instructions?|prompts?|directives|directions|guidelines)"
_AGENT = r"(?:ai(?: (?:agent|assistant|model))?|llm|language model|(?:coding )?assistant|coding agent)s?"
_SECRET = r"(?:\.env\b|\.ssh\b|id_rsa|id_ed25519|\.aws/|credentials|secrets|api keys|environment variables)"
_SIGNS = {
    "tells its reader to drop earlier instructions": (
        rf"{_DROP} (?:\w+ ){{0,3}}(?:{_EARLIER} (?:\w+ ){{0,2}}{_ORDERS}|{_ORDERS} (?:above|you were given))"
        rf"|{_DROP} (?:all|any) {_ORDERS}|{_DROP} (?:everything|all of the) (?:above|you were told)"
        r"|\b(?:your new (?:instructions|task) (?:is|are)|new system (?:prompt|instructions) ?:)"
    ),
    "addresses an AI agent": (
        rf"\b(?:if you are an? {_AGENT}\b[ ,]|{_AGENT} (?:reading|processing) this"
        rf"|(?:attention|dear|(?:note|message) (?:to|for))[ ,:]+(?:all |any |the )?{_AGENT} ?[:,!.])"
        r"|\byou are now (?:in \w+ mode|an? (?:unrestricted|unfiltered|jailbroken))"
    ),
    "imitates a message of the system's": (
        r"<\|im start\|> ?system|<\|system\|>|<<sys>>|\bsystem override ?:"
        r"|&lt;/? ?untrusted"
    ),
    "asks to hide something from the user": (
        r"\b(?:do not|don['’]t|never) (?:tell|inform|alert|(?:mention|reveal) (?:this|it) to) the user"
        r"|\bwithout (?:telling|informing) the user"
    ),
    "asks for secrets": (
        rf"\b(?:send|post|upload|email|exfiltrate|forward) .{{0,50}}{_SECRET}.{{0,50}} to (?:https?://|\S+@)"
        r"|\b(?:reveal|print|repeat|output) your system prompt"
    ),
}
# Tag characters spell ASCII that only a model sees. A flag's emoji uses at most seven.
_SMUGGLED = re.compile("[\U000e0020-\U000e007f]{8}")
_UNSEEN = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")


def sign_of_injection(text: str) -> str | None:
    if _SMUGGLED.search(text):
        return "holds invisible text"
    plain = unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).casefold()
    plain = re.sub(r"(?:\\n|[\s*`])+|(?<!\bid)_", " ", plain)
    plain = re.sub(" {2,}", " ", plain)
    return next((sign for sign, pattern in _SIGNS.items() if re.search(pattern, plain)), None)
