"""Turns a call in another agent's shape into a call of one of our tools."""

import json
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from agent_tui_sessions.records import ToolCall, WrittenCall

from .coercion import Schema, coerce, decoded
from .conversions import Draft, Untranslatable, respelled, snake_case
from .families import COMMENTS, DECORATED_NAME, FAMILIES, FORMS, PATH, Alias, Form
from .shell_calls import BEGIN_PATCH

Parameters = Callable[[str], Schema | None]

_ALIASES = {name: alias for family in FAMILIES.values() for name, alias in family.items()}
_PATCHED_PATH = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*\S)", re.MULTILINE)


def translate(call: ToolCall, parameters: Parameters) -> ToolCall:
    """Translates a call. `parameters` gives a tool's JSON schema, or None if there is no such tool.

    A call that needs no translation, or has none, comes back as it is, for the registry to take or refuse.
    """
    if call.problem:
        return call
    name, alias = _resolve(call.name, parameters)
    arguments = _parsed(call.arguments, is_patch=alias is not None and alias.form == "apply_patch")
    try:
        draft = _drafted(name, alias, arguments, parameters)
    except Untranslatable as error:
        return call.model_copy(update={"problem": _escaped(f"{error}. Nothing was run.")})
    except (RecursionError, OverflowError):
        return call
    if draft is None:
        return call
    is_same = arguments is None or _without_nulls(draft.arguments) == _without_nulls(_json(call.arguments))
    if is_same and draft.tool == call.name:
        return call
    text = call.arguments if is_same else json.dumps(draft.arguments, ensure_ascii=False)
    written = WrittenCall(name=call.name, arguments=call.arguments, ignored=draft.ignored)
    return call.model_copy(update={"name": draft.tool, "arguments": _escaped(text), "written": written})


def names_a_tool(name: str, parameters: Parameters) -> bool:
    return parameters(_resolve(name, parameters)[0]) is not None


def named_paths(arguments: str) -> list[str]:
    """The files that a call's arguments name in any dialect, whether or not the call is valid."""
    given = _parsed(arguments, is_patch=True) or {}
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    paths = [value for name, value in texts.items() if snake_case(name) in ("path", *PATH.split())]
    patches = [value for name, value in texts.items() if name != "content" and BEGIN_PATCH in value]
    folder = PurePosixPath(texts.get("workdir", ""), texts.get("cd", ""))
    return [*paths, *(str(folder / path) for patch in patches for path in _PATCHED_PATH.findall(patch))]


def _resolve(written: str, parameters: Parameters) -> tuple[str, Alias | None]:
    """The tool that a name means. A tool that exists under the name always wins."""
    match = DECORATED_NAME.fullmatch(written[:200])
    bare = match[1] if match else written
    for name in (written, bare):
        if parameters(name) is not None or (name == bare and name.startswith("mcp__")):
            is_ours = name in FORMS and FORMS[name].tool == name and _is_built_in(name, parameters)
            return name, Alias(name) if is_ours else None
    alias = _ALIASES.get(written.partition("<|")[0]) or _ALIASES.get(bare) or _FOLDED.get(_folded(bare))
    return (FORMS[alias.form].tool, alias) if alias else (written, None)


def _folded(name: str) -> str:
    return re.sub(r"[_.-]", "", name.lower())


_FOLDED = {_folded(name): alias for name, alias in _ALIASES.items()} | {
    _folded(name): Alias(name) for name, form in FORMS.items() if form.tool == name
}


def _is_built_in(tool: str, parameters: Parameters) -> bool:
    """Whether the tool exists and, for `apply_patch`, is ours: a plugin or custom tool may have the name."""
    schema = parameters(tool)
    return schema is not None and (tool != "apply_patch" or list(schema.get("properties", ())) == ["input"])


def _drafted(
    name: str, alias: Alias | None, given: dict[str, Any] | None, parameters: Parameters
) -> Draft | None:
    """Applies the alias and coerces the arguments. None if the alias leads to a tool that the agent lacks."""
    draft = Draft(name, given or {})
    if alias and given is not None:
        declared = (parameters(name) or {}).get("properties", {}) if alias.form == name else {}
        draft = _converted(alias, given, declared)
    if alias and not _is_built_in(draft.tool, parameters):
        return None
    draft.arguments = coerce(draft.arguments, parameters(draft.tool))
    return draft


def _converted(alias: Alias, given: dict[str, Any], declared: Schema) -> Draft:
    form = FORMS[alias.form]
    spellings = dict(form.spellings)
    for old, new in alias.renames.items():
        spellings[new] = f"{spellings.get(new, '')} {old}"
    arguments = respelled(given, spellings, keep=set(declared) - set(alias.renames))
    draft = Draft(form.tool, {**alias.defaults, **arguments}, list(given), form.spellings)
    if form.convert:
        form.convert(draft)
    _drop_extras(draft, form, declared)
    return draft


def _drop_extras(draft: Draft, form: Form, declared: Schema) -> None:
    for name in [name for name in draft.arguments if name not in declared]:
        value = coerce(draft.arguments[name], {"type": ["boolean", "array"]})
        if name in form.unsupported.split():
            if value:
                raise Untranslatable(f"{form.tool} cannot do what `{name}` asks for. Call it without that")
        elif name in form.ignored.split():
            # Switching these off asks for what cannot be done; switching any other off asks for nothing.
            if value or name.startswith(("respect_", "use_", "case_")):
                draft.ignored.append(name)
        elif name not in f"{COMMENTS} {form.comments}".split():
            continue
        del draft.arguments[name]


def _parsed(text: str, is_patch: bool) -> dict[str, Any] | None:
    """A call's arguments as a dict, from JSON, doubly encoded JSON or a bare patch. Otherwise None."""
    value = _json(text)
    if isinstance(value, str) and is_patch and BEGIN_PATCH in value and not value.lstrip().startswith("{"):
        return {"input": value}
    value = decoded(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


def _escaped(text: str) -> str:
    """Escapes lone surrogates, so that they stay JSON escapes, which the registry refuses."""
    return text.encode(errors="backslashreplace").decode()


def _json(text: str) -> Any:
    """Parses JSON. Text that is not JSON comes back as it is."""
    try:
        return json.loads(text.strip() or "{}", strict=False)
    except (ValueError, RecursionError):
        return text


def _without_nulls(arguments: Any) -> Any:
    """Drops null arguments. Models often write null for one that they mean to leave out."""
    if not isinstance(arguments, dict):
        return arguments
    return {name: value for name, value in arguments.items() if value is not None}
