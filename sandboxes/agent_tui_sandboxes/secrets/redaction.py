"""Replaces secrets in text before it reaches the model, the store or a log.

The model cannot edit a line that it sees redacted, so shapes are narrow and placeholders are left alone.
Every pattern either succeeds on a long run or cannot start inside one, which keeps the time linear.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import unquote

OWN_URLS = ("AGENT_TUI_STORE", "AGENT_TUI_BROKER")
# For text that is one URL. It matches widely, so that a wrongly escaped password is covered too.
_PASSWORD_IN_URL = re.compile(r"(?is)(://[^:/@]*:)(.+)(?=@)|(password=)([^&]+)")
_guarded: set[str] = set()
MARK = "[REDACTED:secret]"
MIN_LENGTH = 8
_SECRET_WORD = re.compile(
    r"(?:^|_)(?:KEY|PASS|PAT|AUTH|CREDENTIALS?)(?:_|$)|(?:APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)(?:_|$)"
)
_ABOUT_A_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME|USER|TYPE|METHOD|LIMIT|BACKEND)$|PUBLIC|PUBLISHABLE"
)
_COLLECTOR_HEADERS = re.compile(r"OTEL_\w*HEADERS")
# Dummy values such as `postgres` or `not-needed`, which also occur all over ordinary code.
_PLAIN_WORDS = re.compile(r"[a-z_ -]{1,19}|[A-Z_]{1,19}|[\d.]{1,11}")
_PLACEHOLDER = re.compile(r"(?i)example|placeholder|your[_-]|x{6}|0{12}")
# Not in the middle of a word, though it may follow an escape such as \n in JSON or a colour code.
_START = r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt])|(?<=[\d\[]m))"
# Looking for a prefix is many times quicker than running a pattern, and most text has none.
_TOKENS = {
    ("sk-",): r"(?:proj-|ant-|or-|svcacct-|admin-)[\w-]{24,}|[A-Za-z0-9]{32,}",
    ("sk_live_", "rk_live_", "sk_test_", "whsec_"): r"[A-Za-z0-9]{24,}",
    ("gsk_", "xai-", "pplx-", "hf_", "r8_", "npm_"): r"[A-Za-z0-9]{34,}",
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"): r"[A-Za-z0-9]{30,}",
    ("atk_",): r"[0-9a-f]{12}_[0-9a-f]{64}",  # a key of our own service
    ("AGE-SECRET-KEY-1",): r"[A-Z0-9]{58}",
    ("github_pat_",): r"\w{40,}",
    ("glpat-", "dckr_pat_", "GOCSPX-"): r"[\w-]{20,}",
    ("AIza", "ya29.", "pypi-AgE", "nvapi-"): r"[\w-]{35,}",
    ("AKIA", "ASIA"): r"[A-Z0-9]{16}(?![A-Za-z0-9])",
    ("xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-"): r"\d[A-Za-z0-9-]{18,}",
    ("hooks.slack.com/services/",): r"T[A-Za-z0-9/]{36,}",
}
_JWT = r"(?:(?<![\w\\-])|(?<=\\[nrt])|(?<=[\[;]\d\dm)|(?<=\[\dm))eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}"
_AWS_SECRET = r"(?i)(secret_?access_?key[\"']?[ \t]{0,20}[:=][ \t]{0,20}[\"']?)([A-Za-z0-9+/]{40})(?![\w+/])"
_URL_PASSWORD = r"://([^\s:/@\"'`\[]{0,128}+):([^\s/@\"'`]{3,512}+)(?=@[\w\[])"
_URL_TOKEN = r"(https?://)([\w%.~+=-]{20,512}+)(?=(?::(?:x-oauth-basic)?)?@[\w\[])"
_AUTHORIZATION = r"""(?i)(authorization["']?[:=] ?["']?(?:basic|bearer|token) )([\w+/=.~-]{16,}+)"""
_URL_PLACEHOLDER = re.compile(
    r"(?i)[{}<>$*\[]|^%[s(]|^(?:my|test|your)?_?(?:pass(?:word|wd)?|pwd|secret|token)\d{0,3}$"
    r"|^(?:x-oauth-basic|postgres|root|admin|guest|test|changeme|bar|x+|\.+)$"
)
_NAME = re.compile(r"(?:[a-z_.]{1,16}\d{0,2}[./])?(?:[a-z_.-]+|[A-Z_]+)")  # such as os.environ/API_KEY
_KEY_BLOCK = r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----)((?:(?!-----).){0,16000})(-----END)?"
_KEY_LINE = r"(?:(?<![A-Za-z0-9+/\\])|(?<=\\n))[A-Za-z0-9+/]{%d,}+={0,2}"
_KEY_END = (
    r"((?:(?<![A-Za-z0-9+/\\])|(?<=\\n))(?!\d+\b)[A-Za-z0-9+/]{2,76}+={0,2})((?:\\n|\r?\n)[^\n]{0,200}?%s)"
)
_KEY_FOOTER = r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY"
# PEM wraps at 64 characters and OpenSSH at 70. A public block is matched only so that it is passed over.
_LONE_KEY_LINE = (
    r"-----BEGIN (?![A-Z0-9 ]{0,30}PRIVATE)[A-Z0-9 ]{1,40}-----(?:(?!-----)[\s\S]){0,16000}+"
    r"|(?:(?<![\w+/\\])|(?<=\\n))(?<![a-z]\d{3}-)(\+?)([A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?)(?=\\n|[ \r]*$)"
)
_AFTER_KEY_LINE = (
    rf"({re.escape(MARK)}\r?\n(?:[^\n]{{0,200}}[\t :-])?)([A-Za-z0-9+/]{{2,70}}={{0,2}})(?=\r?$)"
)


def is_secret_name(variable: str) -> bool:
    """Whether an environment variable of this name is likely to hold a secret."""
    name = variable.upper()
    if _COLLECTOR_HEADERS.fullmatch(name):
        return True
    return bool(_SECRET_WORD.search(name)) and not _ABOUT_A_SECRET.search(name)


def has_mark(text: str) -> bool:
    return MARK in text


def count_marks(text: str) -> int:
    return text.count(MARK)


def private_key_lines(text: str) -> list[str]:
    if "PRIVATE KEY" not in text:
        return []
    bodies = [match[2] for match in re.finditer(_KEY_BLOCK, text, re.DOTALL) if _is_key_body(match[2])]
    return [line for body in bodies for line in re.findall(_KEY_LINE % 16, body)] + last_key_lines(text)


def last_key_lines(text: str) -> list[str]:
    """The last line of each private key, which is too short for a pattern to recognise."""
    blocks = re.finditer(_KEY_BLOCK, text, re.DOTALL) if "PRIVATE KEY" in text else ()
    bodies = (match[2] for match in blocks if match[3] and _is_key_body(match[2]))
    return [line for body in bodies for line in re.findall(_KEY_LINE % MIN_LENGTH, body)[-1:]]


def shaped_secrets(text: str) -> Iterator[str]:
    """Yields the tokens, passwords and private key lines in the text that have a recognisable pattern."""
    yield from private_key_lines(text)
    for pattern, group in _shapes(text):
        yield from (match[group] for match in re.finditer(pattern, text) if _is_real(match, group))


class Redactor:
    """Replaces known secret values, and anything that looks like a token or key, with `MARK`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: list[str] = []
        self._offered: set[str] = set()
        self._adding = threading.Lock()
        self.add_all(secrets)

    @classmethod
    def from_environment(cls, extra: Iterable[str] = ()) -> "Redactor":
        values = [value for name, value in os.environ.items() if is_secret_name(name)]
        values += own_passwords()
        return cls([*(value for value in values if not _is_path(value)), *_header_values(), *extra])

    def add(self, secret: str) -> None:
        self.add_all([secret])

    def add_all(self, secrets: Iterable[str]) -> None:
        with self._adding:
            if new := set(map(str.strip, secrets)) - self._offered:
                new |= {json.dumps(it)[1:-1] for it in new} - self._offered  # as in a call's arguments
                self._offered |= new
                usable = (it for it in new if len(it) >= MIN_LENGTH and not _PLAIN_WORDS.fullmatch(it))
                # Longest first, as one key may hold another.
                self._known = sorted([*self._known, *usable], key=len, reverse=True)

    def known_in(self, content: bytes) -> list[str]:
        """The known secrets in a file's content. Without NULs, those in UTF-16 are found too."""
        text = content.replace(b"\0", b"").decode(errors="replace")
        return [secret for secret in self._known if secret in text]

    def redact_known(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, MARK)
        return text

    def redact(self, text: str) -> str:
        """Replaces known secrets, and anything that matches the pattern of a common token."""
        text = self.redact_known(text)
        if "PRIVATE KEY" in text:
            text = re.sub(_KEY_BLOCK, _without_key_lines, text, flags=re.DOTALL)
            text = re.sub(_KEY_END % _KEY_FOOTER, _without_last_key_line, text)
        if re.search("[A-Za-z0-9+/]{64}", text):
            text = _without_lone_key_lines(text)
        for pattern, group in _shapes(text):
            text = re.sub(pattern, partial(_without, group), text)
        return text


def _shapes(text: str) -> Iterator[tuple[str, int]]:
    """The patterns that could match, each with the group that is the secret."""
    for prefixes, rest in _TOKENS.items():
        for prefix in prefixes:
            if prefix in text:
                yield f"{_START}{re.escape(prefix)}(?:{rest})", 0
    if "eyJ" in text:
        yield _JWT, 0
    if "ccess" in text or "CCESS" in text:
        yield _AWS_SECRET, 2
    if "uthorization" in text or "UTHORIZATION" in text:
        yield _AUTHORIZATION, 2
    if "://" in text:
        yield from ((_URL_TOKEN, 2), (_URL_PASSWORD, 2))


def _is_real(match: re.Match[str], group: int) -> bool:
    secret = match[group]
    if match.re.pattern == _URL_PASSWORD:
        return secret != match[1] and not _URL_PLACEHOLDER.search(secret)
    if match.re.pattern in (_URL_TOKEN, _AUTHORIZATION) and _NAME.fullmatch(secret):
        return False  # a user's name, or a variable's
    return match.re.pattern == _JWT or not _PLACEHOLDER.search(secret)


def _without(group: int, match: re.Match[str]) -> str:
    """Replaces the secret in a match. Each pattern ends with its secret."""
    return match.string[match.start() : match.start(group)] + MARK if _is_real(match, group) else match[0]


def _header_values() -> Iterator[str]:
    """Yields the values in the OTEL_*HEADERS variables, such as TOKEN in `Authorization=Bearer TOKEN`."""
    for name in filter(_COLLECTOR_HEADERS.fullmatch, os.environ):
        for header in os.environ[name].split(","):
            value = re.split(r" |%20", header.split("=", 1)[-1].strip())[-1]
            yield from (value, unquote(value))


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/")) and os.path.exists(os.path.expanduser(value))


def _is_key_body(body: str) -> bool:
    return bool(re.search(_KEY_LINE % 60, body[:300]))


def _without_last_key_line(match: re.Match[str]) -> str:
    """Redacts the line before a key's footer, for text that lacks the header."""
    return MARK + match[2] if _is_short_base64(match[1]) else match[0]


def _without_lone_key_lines(text: str) -> str:
    """Redacts key lines in text that has neither header nor footer, and the short last line after them."""
    cleaned = re.sub(
        _LONE_KEY_LINE, lambda it: it[1] + MARK if it[2] and _is_random(it[2]) else it[0], text, flags=re.M
    )
    if cleaned == text:
        return text
    return re.sub(
        _AFTER_KEY_LINE, lambda it: it[1] + MARK if _is_short_base64(it[2]) else it[0], cleaned, flags=re.M
    )


def _is_short_base64(line: str) -> bool:
    return (
        line.endswith("=")
        or (len(line) % 2 == 0 and line not in (line.lower(), line.title()))
        or (len(line) > 20 and _is_random(line))
    )


def _is_random(line: str) -> bool:
    """Whether a line looks like random base64, by its share of capitals. A hex hash or a path does not."""
    capitals = sum(map(str.isupper, line))
    return 5 * capitals > len(line) and line != line.upper() and not line.isalpha()


def _without_key_lines(match: re.Match[str]) -> str:
    """Redacts a key line by line, which keeps line numbers and quoting.

    Code that names the header is kept.
    """
    header, body, footer = match[1], match[2], match[3] or ""
    if not _is_key_body(body):
        return match[0]
    body = re.sub(_KEY_LINE % 40, MARK, body)
    if footer:
        lines, _, short_last_line = body.rpartition(MARK)
        body = lines + MARK + re.sub(r"(?!\d+\b)" + _KEY_LINE % 4, MARK, short_last_line)
    return header + body + footer


def without_password(url: str) -> str:
    return _PASSWORD_IN_URL.sub(lambda match: f"{match[1] or match[3]}***", url)


def guard_password(url: str) -> None:
    """Registers a URL from a config file, so that `own_passwords` includes its password."""
    _guarded.add(url)


def own_passwords() -> set[str]:
    """The passwords in agent-tui's own store and broker URLs, for redaction.

    The whole URLs are included, since a short password is not redacted on its own.
    """
    found = set()
    for url in (*_guarded, *(os.environ.get(name, "") for name in OWN_URLS)):
        for match in _PASSWORD_IN_URL.finditer(url):
            password = match[2] or match[4]
            found |= {url, password, unquote(password)}
    return found
