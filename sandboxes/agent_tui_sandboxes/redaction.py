"""Takes keys out of text before it reaches the model, the store or a log.

The model cannot edit a line that it sees redacted, so shapes are narrow and placeholders are left alone.
Every pattern either succeeds on a long run or cannot start inside one, which keeps the time linear.
"""

import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from .url_passwords import own_passwords

MARK = "[REDACTED:secret]"
MIN_LENGTH = 8

_SECRET_WORD = re.compile(
    r"(?:^|_)(?:KEY|PASS|PAT|AUTH|CREDENTIALS?)(?:_|$)|(?:APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)(?:_|$)"
)
_ABOUT_A_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME|USER|TYPE|METHOD|LIMIT|BACKEND)$|PUBLIC|PUBLISHABLE"
)
_COLLECTOR_HEADERS = re.compile(r"OTEL_\w*HEADERS")
# Stand-ins such as `postgres` or `not-needed`, which also occur all over ordinary code.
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
    ("github_pat_",): r"\w{40,}",
    ("glpat-", "dckr_pat_", "GOCSPX-"): r"[\w-]{20,}",
    ("AIza", "ya29.", "pypi-AgE", "nvapi-"): r"[\w-]{35,}",
    ("AKIA", "ASIA"): r"[A-Z0-9]{16}(?![A-Za-z0-9])",
    ("xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-"): r"\d[A-Za-z0-9-]{18,}",
    ("hooks.slack.com/services/",): r"T[A-Za-z0-9/]{36,}",
}
_JWT = r"(?:(?<![\w\\-])|(?<=\\[nrt])|(?<=[\[;]\d\dm)|(?<=\[\dm))eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}"
_AWS_SECRET = r"(?i)(secret_?access_?key[\"']?[ \t]{0,20}[:=][ \t]{0,20}[\"']?)([A-Za-z0-9+/]{40})(?![\w+/])"
_URL_PASSWORD = r"://([^\s:/@\"'`]{0,128}+):([^\s/@\"'`]{3,512}+)(?=@[\w\[])"
_URL_STAND_IN = re.compile(
    r"(?i)[{}<>$*\[]|^%[s(]|^(?:my|test|your)?_?(?:pass(?:word|wd)?|pwd|secret|token)\d{0,3}$"
    r"|^(?:postgres|root|admin|guest|test|changeme|bar|x+|\.+)$"
)
_KEY_BLOCK = r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----)((?:(?!-----).){0,16000})(-----END)?"
_KEY_LINE = r"(?:(?<![A-Za-z0-9+/\\])|(?<=\\n))[A-Za-z0-9+/]{%d,}+={0,2}"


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


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: list[str] = []
        for secret in secrets:
            self.add(secret)

    @classmethod
    def from_environment(cls, extra: Iterable[str] = ()) -> "Redactor":
        values = [value for name, value in os.environ.items() if is_secret_name(name)]
        values += own_passwords()
        return cls([*(value for value in values if not _is_path(value)), *_header_values(), *extra])

    def add(self, secret: str) -> None:
        secret = secret.strip()
        if len(secret) >= MIN_LENGTH and not _PLAIN_WORDS.fullmatch(secret):
            # Longest first, as one key may hold another.
            self._known = sorted({*self._known, secret}, key=len, reverse=True)

    def redact_known(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, MARK)
        return text

    def redact(self, text: str) -> str:
        """Known keys, and anything in the shape of a common token."""
        text = self.redact_known(text)
        if "PRIVATE KEY" in text:
            text = re.sub(_KEY_BLOCK, _without_key_lines, text, flags=re.DOTALL)
        for prefixes, rest in _TOKENS.items():
            for prefix in prefixes:
                if prefix in text:
                    text = re.sub(f"{_START}{re.escape(prefix)}(?:{rest})", _without_token, text)
        if "eyJ" in text:
            text = re.sub(_JWT, MARK, text)
        if "ccess" in text or "CCESS" in text:
            text = re.sub(_AWS_SECRET, _without_aws_secret, text)
        return re.sub(_URL_PASSWORD, _without_password, text)


def _header_values() -> Iterator[str]:
    """Each value in a list such as `Authorization=Bearer%20TOKEN,team=a`, without its scheme."""
    for name in filter(_COLLECTOR_HEADERS.fullmatch, os.environ):
        for header in os.environ[name].split(","):
            value = re.split(r" |%20", header.split("=", 1)[-1].strip())[-1]
            yield from (value, unquote(value))


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/")) and os.path.exists(os.path.expanduser(value))


def _without_token(match: re.Match[str]) -> str:
    return match[0] if _PLACEHOLDER.search(match[0]) else MARK


def _without_aws_secret(match: re.Match[str]) -> str:
    return match[0] if _PLACEHOLDER.search(match[2]) else match[1] + MARK


def _without_password(match: re.Match[str]) -> str:
    user, password = match.groups()
    return match[0] if password == user or _URL_STAND_IN.search(password) else f"://{user}:{MARK}"


def _without_key_lines(match: re.Match[str]) -> str:
    """Line by line, so that line numbers and quoting survive, and code that names the header is spared."""
    header, body, footer = match[1], match[2], match[3] or ""
    if not re.search(_KEY_LINE % 60, body[:300]):
        return match[0]
    body = re.sub(_KEY_LINE % 40, MARK, body)
    if footer:
        lines, _, short_last_line = body.rpartition(MARK)
        body = lines + MARK + re.sub(r"(?!\d+\b)" + _KEY_LINE % 4, MARK, short_last_line)
    return header + body + footer
