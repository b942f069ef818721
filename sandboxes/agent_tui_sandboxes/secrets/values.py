"""Finds the secrets in a file's content, and tells a file of credentials from one that only mentions some."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from .redaction import MIN_LENGTH, is_secret_name, private_key_lines, shaped_secrets

MAX_VALUES = 500  # of one file
_MAX_ASSIGNMENTS = 2000

# `NAME=value`, `name: value`, `"name": "value"`, `define("NAME", "value")`
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[A-Za-z_][\w.-]{0,80}+)"""
    r"""(?:["']?\]?[ \t]{0,40}(?:=>|:=|=|:(?!//))|["'],(?= ?["']))"""
    r"""[ \t]{0,40}(?=(?:"(?P<double>[^"\n]{0,4096}+)"|'(?P<single>[^'\n]{0,4096}+)'"""
    r"""|(?P<bare>(?:(?:Bearer|Basic) )?\S{1,4096}+)))"""
)
_ELEMENT = re.compile(r"<([\w.-]{1,80}+)>([^<\s]{1,4096}+)</")
# .netrc, XML settings, and a line of .pgpass
_OTHER_FORMS = re.compile(r"(?im)\bpassword[ \t>]+([^\s<]+)|^(?:[^:\s]+:){4}(\S+)$")
_SETTING_LINE = re.compile(
    r"""(?:export |set |- |//\S*:)?["']?[A-Za-z_][\w.-]*["']?\s*(?:=|:(?:\s|$|["{\[]))|[\[\]{}]"""
)
_MENTION = re.compile(r"pass|pwd|secret|token|key|auth|credential")
_CREDENTIAL_NAME = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|APIKEY|(?:^|_)(?:PASS|PWD|AUTH|AUTHORIZATION|CREDENTIALS?)"
    r"|(?:API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|ACCOUNT|CLIENT|APP)_KEY(?:_BASE|_DATA)?)$"
)
_HARMLESS_NAME = re.compile(
    r"PUBLIC|PUBLISHABLE|(?:PAGE|NEXT|CONTINUATION)_TOKEN|(?:^|_)(?:NAME|USER|USERNAME|HOST|HOSTNAME|DOMAIN|REGION"
    r"|ZONE|MODEL|VERSION|IMAGE|TAG|BRANCH|BUCKET|DATABASE|DB|SCHEMA|TABLE|QUEUE|PROJECT|ENV|ENVIRONMENT|MODULE"
    r"|CLASS|TYPE|DIR|PATH|FILE|LOCALE|LANG|TZ|TIMEZONE|ID|ARN|DATE|LEVEL|FORMAT|PREFIX|OPTIONS|FLAGS)$"
)
_PLACEHOLDER = re.compile(
    r"(?i)^[$%<{\[(!@*]\W*[a-z_]+(?:\W|$)|\$[{(]|\{\{|^<|example|placeholder|your[_-]|change[_-]?(?:me|this)|dummy"
    r"|x{6}|\*{3}|\.{3}|redacted|^[~^<>=v]*\d+\.\d+|^ENC\["
)
_LOCATION = re.compile(
    r"(?i)[a-z][a-z0-9+.:-]*://.*|[~.]*(?:/[a-z0-9_.-]+)+/?|(?:[\w+-]+[.@])+[a-z_]+(?::\d+)?"
)
_URL_PART = re.compile(r"(?<=[/=])[\w%-]{20,}")
_SCHEME = re.compile(r"(?i)^(?:bearer|basic|token) ")


def as_text(content: bytes) -> str:
    """Decodes a file without its NULs, so that ASCII in UTF-16, which PowerShell saves, is found too."""
    return content.replace(b"\0", b"").decode(errors="replace").lstrip("\ufeff\ufffd")


def evident_secrets(text: str, is_code: bool = False) -> set[str]:
    """The keys, tokens and labelled passwords in a text. Strict enough to use on any file."""
    found = set(shaped_secrets(text))
    for line in text.splitlines():
        if _MENTION.search(line.lower()):
            pairs = [*_assignments(line, quoted_only=is_code), *_ELEMENT.findall(line)]
            found.update(value for name, value in pairs if _is_credential(name) and looks_random(value))
    return set(sorted(found)[:MAX_VALUES])


def possible_secrets(text: str) -> set[str]:
    """Every value that could be a secret. For a file that is known to hold some."""
    found = evident_secrets(text)
    for name, value in _assignments(text):
        if _is_credential(name) or is_secret_name(_words(name)):
            found.update([value] if not _LOCATION.fullmatch(value) else [])
        elif _HARMLESS_NAME.search(_words(name)):
            continue
        elif "://" in value:  # a webhook, or a key in a query
            found.update(filter(looks_random, _URL_PART.findall(value)))
        elif len(value) >= 12 and looks_random(value):
            found.add(value)
    found.update(match[1] or match[2] for match in _OTHER_FORMS.finditer(text))
    found.update(filter(_is_lone_token, text.split()[:1] if len(text.split()) == 1 else []))
    found |= {unquote(value) for value in found if "%" in value}
    credible = (value for value in found if len(value) >= MIN_LENGTH and not _PLACEHOLDER.search(value))
    return {*sorted(credible)[:MAX_VALUES], *private_key_lines(text)}


def is_credentials(text: str) -> bool:
    """Whether this is a key, or settings with a secret among them. A log or a script is neither."""
    if private_key_lines(text):
        return True
    lines = [
        line for line in map(str.strip, text.splitlines()) if line and not line.startswith(("#", ";", "```"))
    ]
    is_lone_word = len(lines) == 1 and len(lines[0].split()) == 1
    is_settings = 4 * sum(bool(_SETTING_LINE.match(line)) for line in lines) >= 3 * len(lines)
    return (is_lone_word or is_settings) and bool(evident_secrets(text))


def _assignments(text: str, quoted_only: bool = False) -> Iterator[tuple[str, str]]:
    for match in islice(_ASSIGNMENT.finditer(text), _MAX_ASSIGNMENTS):
        bare = "" if quoted_only else (match["bare"] or "").rstrip(",;")
        if value := match["double"] or match["single"] or bare:
            yield match["name"], _SCHEME.sub("", value)


def _words(name: str) -> str:
    """A name in upper snake case: `apiKey` and `api-key` become API_KEY."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()


def _is_credential(name: str) -> bool:
    words = _words(name)
    return bool(_CREDENTIAL_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def looks_random(value: str) -> bool:
    if len(value) < MIN_LENGTH or re.search(r"\s", value):
        return False
    has_both = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    is_long = re.fullmatch(r"[A-Za-z+/-]{20,}", value) and not re.fullmatch("(?:[A-Z]?[a-z]{2,}+)+", value)
    return bool(has_both or is_long) and not _PLACEHOLDER.search(value) and not _LOCATION.fullmatch(value)


def _is_lone_token(word: str) -> bool:
    return "=" not in word.rstrip("=") and looks_random(word)
