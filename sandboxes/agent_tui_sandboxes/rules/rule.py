"""The syntax of a rule: a tool's name, or KIND(PATTERN)."""

import re
from dataclasses import dataclass

from .hosts import HostPattern

_EVERYTHING = {"shell": "*", "host": "*", "net": "*", "read": "**", "write": "**", "discard": "**"}
_OTHER_NAMES = {
    "shell": ("bash", "sh", "exec", "run", "command"),
    "host": ("on_host",),
    "net": ("network", "fetch", "webfetch", "web_fetch", "url"),
    "read": ("read_file", "grep", "glob"),
    "write": ("edit", "edit_file", "write_file"),
}
_FORMS = "a tool's name, shell(git push*), host(gh *), read(.env), write(src/**) or net(*.example.org)"


@dataclass(frozen=True)
class Rule:
    text: str
    kind: str  # tool, shell, host, read, write, discard or net
    pattern: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Raises ValueError with the fix."""
        text = text.strip()
        if text in _EVERYTHING:
            return cls(text, text, _EVERYTHING[text])
        if re.fullmatch(r"[\w*.-]+", text):
            return cls(text, "tool", text)
        match = re.fullmatch(r"(\w+)\s*\(([^\0]*)\)", text)
        if match is None:
            raise ValueError(f"{text!r} is not a rule. Write {_FORMS}.")
        kind, pattern = match[1], match[2].strip()
        if kind not in _EVERYTHING:
            raise ValueError(f"{text!r} is not a rule. Write {_correction(kind.lower(), pattern)}.")
        if not pattern:
            raise ValueError(f"{text!r} has no pattern. For everything, write {kind}({_EVERYTHING[kind]}).")
        if kind == "net":
            _check_host(text, pattern)
        return cls(f"{kind}({pattern})", kind, pattern)

    def __str__(self) -> str:
        return self.text


def _correction(kind: str, pattern: str) -> str:
    meant = [name for name, others in _OTHER_NAMES.items() if kind == name or kind in others]
    return f"{meant[0]}({pattern})" if meant else _FORMS


def _check_host(text: str, pattern: str) -> None:
    try:
        HostPattern.parse(pattern)
    except ValueError:
        raise ValueError(
            f"{text!r} does not name a host. Leave out the scheme and the path, as in net(example.org), "
            "net(*.example.org), net(localhost:5432), net(10.0.0.0/8) or net(registries)."
        ) from None
