"""Conversions of arguments that differ from ours by more than their name."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from .coercion import coerce

_KINDS = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list}
# Cline's markers, and those of Aider and Mistral Vibe.
_BLOCK = re.compile(
    r"^[-<]{3,} SEARCH>?\r?\n(.*?)^={3,}\r?\n(.*?)^[+>]{3,} REPLACE[ \t]*\r?$", re.DOTALL | re.MULTILINE
)
_DIVIDER = re.compile(r"^={7}\r?$", re.MULTILINE)
_EDIT_FIELDS = {
    "type": "object",
    "properties": {"replace_all": {"type": "boolean"}, "expected_replacements": {"type": "integer"}},
}
# ripgrep's commonest file types.
_TYPES = {
    "c": "c,h",
    "cpp": "cc,cpp,cxx,h,hh,hpp,hxx",
    "csharp": "cs",
    "js": "js,jsx,mjs,cjs,vue",
    "kotlin": "kt,kts",
    "markdown": "md,markdown,mdx",
    "md": "md,markdown,mdx",
    "py": "py,pyi",
    "python": "py,pyi",
    "ruby": "rb,gemspec",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "ts": "ts,tsx,cts,mts",
    "typescript": "ts,tsx,cts,mts",
    "yaml": "yaml,yml",
} | {name: name for name in ("cs", "css", "go", "html", "java", "json", "php", "sql", "swift", "toml", "xml")}
_CONTEXTS = ("context", "-C", "-A", "-B", "before", "after", "context_lines")
_STEP_TEXTS = ("text", "step", "content", "title", "description")
_STATUSES = {
    "completed": "done",
    "complete": "done",
    "todo": "pending",
    "not_started": "pending",
    "blocked": "pending",
}
_ROLES = {"general-purpose": "general", "coder": "general", "explore": "explorer", "plan": "explorer"}


class Untranslatable(Exception):
    """A call that none of our tools can carry out. The message tells the model what to send instead."""


@dataclass
class Draft:
    """A tool call partway through its translation."""

    tool: str
    arguments: dict[str, Any]
    given: Collection[str] = ()  # the arguments' names as the model wrote them
    spellings: Mapping[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)

    def take(self, name: str, kind: str) -> Any:
        """Removes an argument, and gives it as this JSON type. None if it was not given."""
        value = coerce(self.arguments.pop(name, None), {"type": kind})
        wanted: Any = _KINDS[kind]
        if value is not None and (
            not isinstance(value, wanted) or isinstance(value, bool) != (wanted is bool)
        ):
            raise Untranslatable(f"`{name}` must be of type {kind}")
        return value

    def put(self, name: str, value: Any, source: str) -> None:
        """Sets an argument, unless it has another value. `source` names the argument that it came from."""
        if not _is_same(self.arguments.setdefault(name, value), value):
            raise Untranslatable(f"`{source}` and another argument give `{name}` different values. Give one")


def respelled(arguments: Mapping[str, Any], spellings: Mapping[str, str], keep: Collection[str] = ()) -> Any:
    """The arguments under our names for them, without those that are null."""
    ours = {other: name for name, others in spellings.items() for other in others.split()}
    result: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for given, value in arguments.items():
        if value is None:
            continue
        name = given if given in keep else ours.get(snake_case(given), snake_case(given))
        if not _is_same(result.setdefault(name, value), value):
            raise Untranslatable(f"`{sources[name]}` and `{given}` both mean `{name}`, but differ. Give one")
        sources.setdefault(name, given)
    return result


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", lambda match: f"_{match[0].lower()}", name)


def _is_same(one: Any, other: Any) -> bool:
    return bool(one == other or json.dumps(one) == other or json.dumps(other) == one)


def read(call: Draft) -> None:
    # Only the tools of Gemini CLI and Qwen Code say `absolute_path`, and they count lines from 0.
    if {"absolute_path", "offset"} <= set(call.given) and (
        offset := call.take("offset", "integer")
    ) is not None:
        call.arguments["offset"] = offset + (offset >= 0)
    last = call.take("end_line", "integer")
    if span := call.take("view_range", "array"):
        span = coerce(span, {"type": "array", "items": {"type": "integer"}})
        if last is not None or list(map(type, span)) != [int, int]:
            raise Untranslatable("`view_range` must be the first and the last line, as in [10, 40]")
        call.put("offset", span[0], "view_range")
        last = span[1]
    if last not in (None, -1):
        first = call.take("offset", "integer") or 1
        if not 0 < first <= last:
            raise Untranslatable(f"There are no lines from {first} to {last}. Lines count from 1")
        call.put("offset", first, "start_line")
        call.put("limit", last - first + 1, "end_line")


def listing(call: Draft) -> None:
    call.arguments["path"] = call.arguments.get("path") or "."
    if call.take("recursive", "boolean"):
        call.tool = "glob"
        call.arguments.setdefault("pattern", "**")


def write(call: Draft) -> None:
    mode = call.take("mode", "string")
    if mode not in (None, "overwrite", "append"):
        raise Untranslatable("`mode` must be overwrite or append")
    if mode == "append":
        _insert(call, call.take("content", "string"), "end")


def edit(call: Draft) -> None:
    edits = coerce(call.arguments.pop("edits", None), {"type": ["array", "object"]})
    diff = call.take("diff", "string")
    if edits is None and diff is None:
        return
    if "old_string" in call.arguments or "new_string" in call.arguments or None not in (edits, diff):
        raise Untranslatable("The edit is given in two ways. Give only old_string and new_string")
    edits = _blocks(diff) if edits is None else [edits] if isinstance(edits, dict) else edits
    edits = coerce(edits, {"type": "array", "items": {"type": "object"}})
    if not (isinstance(edits, list) and edits and all(isinstance(it, dict) for it in edits)):
        raise Untranslatable("`edits` must be a list of objects, each with old_string and new_string")
    edits = [coerce(respelled(it, call.spellings), _EDIT_FIELDS) for it in edits]
    for item in edits:
        if "path" in item:
            call.put("path", item.pop("path"), "edits")
    shared = {"replace_all": True} if call.take("replace_all", "boolean") else {}
    first, *more = (shared | it for it in edits)
    call.arguments |= first | ({"more_edits": more} if more else {})


def _blocks(diff: str) -> list[dict[str, str]]:
    blocks = _BLOCK.findall(diff)
    is_stray = re.sub(r"```\w*", "", _BLOCK.sub("", diff)).strip()
    if not blocks or is_stray or any(_DIVIDER.search(new) for _, new in blocks):
        raise Untranslatable("The SEARCH/REPLACE blocks are unclear. Use edit_file: old_string, new_string")
    # Without its last line break, a block also matches a file's last line that has none.
    pairs = ((old[:-1], new[:-1]) if old.strip() and new else (old, new) for old, new in blocks)
    return [
        {"old_string": old.removesuffix("\r"), "new_string": new.removesuffix("\r")} for old, new in pairs
    ]


def editor(call: Draft) -> None:
    """Translates Anthropic's and OpenHands' editor tool, whose `command` picks one of our tools."""
    match call.take("command", "string"):
        case "view":
            call.tool = "read_file"
            read(call)
        case "create":
            call.tool = "write_file"
            call.put("content", call.take("file_text", "string"), "file_text")
        case "str_replace":
            call.arguments.setdefault("new_string", "")
        case "insert":
            if (text := call.take("insert_text", "string")) is not None:
                call.put("new_string", text, "insert_text")
            _insert(call, call.take("new_string", "string"), call.take("insert_line", "integer"))
        case _:
            raise Untranslatable("`command` must be view, create, str_replace or insert")


def _insert(call: Draft, text: str | None, place: int | str | None) -> None:
    if text is None or place is None:
        raise Untranslatable("Give the text to add, and for `insert` the `insert_line` that it follows")
    call.tool = "edit_file"
    call.arguments = {"old_string": "", "new_string": text, "insert_after": place} | call.arguments


def grep(call: Draft) -> None:
    arguments = call.arguments
    is_literal, any_case = call.take("fixed_strings", "boolean"), call.take("-i", "boolean")
    is_sensitive = call.take("case_sensitive", "boolean")
    if any_case is not None and any_case == is_sensitive:
        raise Untranslatable("`-i` and `case_sensitive` disagree. Start the pattern with (?i) to ignore case")
    if isinstance(pattern := arguments.get("pattern"), str):
        flags = "(?i)" if any_case or is_sensitive is False else ""
        arguments["pattern"] = flags + (re.escape(pattern) if is_literal else pattern)
    if contexts := [call.take(name, "integer") for name in _CONTEXTS if name in arguments]:
        arguments["context"] = max(it or 0 for it in contexts)
    if kind := call.take("type", "string"):
        if kind not in _TYPES or "glob" in arguments:
            raise Untranslatable("Leave out `type`, and choose the files with `glob`, as in *.{ts,tsx}")
        arguments["glob"] = f"*.{{{_TYPES[kind]}}}" if "," in _TYPES[kind] else f"*.{_TYPES[kind]}"
    if arguments.get("output_mode") == "content":
        del arguments["output_mode"]


def plan(call: Draft) -> None:
    if call.take("action", "string") not in (None, "write", "plan"):
        raise Untranslatable("The plan cannot be read back. Send the whole list to update_plan")
    if (items := call.take("steps", "array")) is None:
        return
    steps = [_step(coerce(item, {"type": "object"})) for item in items]
    call.arguments["steps"] = [step for step in steps if step["status"] not in ("cancelled", "canceled")]
    if len(call.arguments["steps"]) < len(steps):
        call.ignored.append("cancelled steps (left off the plan)")


def _step(item: Any) -> dict[str, Any]:
    fields = item if isinstance(item, dict) else {"text": item}
    text = next((fields[name] for name in _STEP_TEXTS if isinstance(fields.get(name), str)), None)
    status = str(fields.get("status") or "pending").lower().replace("-", "_").replace(" ", "_")
    return {"text": text, "status": _STATUSES.get(status, status)}


def fetch(call: Draft) -> None:
    """Takes a missing `url` from the `prompt` argument, which is where Gemini CLI puts it."""
    addresses = re.findall(r"https?://[^\s<>\"']*[^\s<>\"'.,;:!?)]", str(call.arguments.get("prompt")))
    if "url" not in call.arguments and len(addresses) == 1:
        call.arguments["url"] = addresses[0]


def delegate(call: Draft) -> None:
    if kind := call.take("subagent_type", "string"):
        call.put("role", _ROLES.get(kind.lower(), kind), "subagent_type")


def question(call: Draft) -> None:
    if (questions := call.take("questions", "array")) is not None:
        if len(questions) != 1 or not isinstance(questions[0], dict):
            raise Untranslatable("Ask one question in a call, with `question` and `choices`")
        for name, value in respelled(questions[0], call.spellings).items():
            call.put(name, value, "questions")
    if choices := call.take("choices", "array"):
        call.arguments["choices"] = [_choice(it) if isinstance(it, dict) else it for it in choices]


def _choice(option: dict[str, Any]) -> str:
    return ": ".join(str(option[name]) for name in ("label", "description") if option.get(name))[:300]
