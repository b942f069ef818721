"""The text forms of a tool call, by model family. Each reader returns the calls and where they end."""

import ast
import json
import re
import secrets
import warnings
from collections.abc import Callable
from typing import Any

from agent_tui_sessions.records import ToolCall

Read = tuple[list[ToolCall], int]

TEXT_ID = "text_"  # begins the id of a call that was read from text

_BROKEN = (
    "That call could not be read, so nothing was run. Write it again, whole, as valid JSON with its name "
    "and arguments. If it was cut off, send less in one call."
)
_ARGUMENT_KEYS = ("arguments", "parameters", "input", "args", "tool_input")
_NAME_KEYS = ("name", "tool", "tool_name")
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_TOKEN = re.compile(r"""(?s)('''|\"\"\"|'|")(?:\\.|(?!\1)[^\\])*+\1|[\[\]{}()]""")
_FENCE = r"\s*(?:```\w*\s*)?"
_NAME = r"(?P<name>[\w.-]+)"


def new_call(name: str, arguments: Any) -> ToolCall:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(id=f"{TEXT_ID}{secrets.token_hex(8)}", name=name, arguments=written)


def read_value(text: str, start: int) -> tuple[Any, int]:
    """The JSON or Python literal at `start`, and its end. Raises ValueError if there is none."""
    try:
        # Decoding, not searching, finds the end: an argument may itself hold a closing tag.
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        end = _closing_bracket(text, start)
    try:
        return _literal(_expression(text[start:end])), end
    except _UNREADABLE as error:
        raise ValueError("neither JSON nor a Python literal") from error


def calls_in(value: Any, wrapped_only: bool = False) -> list[ToolCall]:
    """The calls that an object or a list stands for. Unless `wrapped_only`, arguments may sit by the name."""
    if isinstance(value, list):
        found = [calls_in(item, wrapped_only) for item in value]
        return [call for calls in found for call in calls] if all(found) else []
    if not isinstance(value, dict):
        return []
    if inner := next((value[key] for key in ("tool_calls", "function") if key in value), None):
        return calls_in(inner, wrapped_only)
    name_key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in value), None)
    rest = {key: item for key, item in value.items() if key != name_key}
    # With a description, it is a tool's declaration.
    if name_key is None or (wrapped_only and (arguments_key is None or "description" in value)):
        return []
    return [new_call(value[name_key], value[arguments_key] if arguments_key else rest)]


def python_calls(text: str) -> list[ToolCall]:
    """Parses calls in Python syntax, such as Llama's `[shell(command="ls")]`. Nothing is evaluated."""
    try:
        node = _expression(text)
        items = node.elts if isinstance(node, ast.List) else [node]
        return [_python_call(item) for item in items]
    except _UNREADABLE:
        return []


def broken_call(text: str) -> ToolCall:
    """A placeholder for a call that could not be parsed. It is never run, and the model is told why."""
    name = re.search(r"""["'](?:name|tool)["']\s*:\s*["']([^"']*)["']""", text)
    return new_call(name[1] if name else "", {"unreadable": text}).model_copy(update={"problem": _BROKEN})


def _python_call(node: ast.expr) -> ToolCall:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.keywords) or node.args:
        raise ValueError("not a call with named arguments")
    return new_call(node.func.id, {item.arg: _literal(item.value) for item in node.keywords})


def _expression(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # such as for `\d` in a pattern
        return ast.parse(text.strip(), mode="eval").body


class _JsonConstants(ast.NodeTransformer):
    """Accepts JSON's `true`, `false` and `null` in a Python literal, as in `{'all': true}`."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(json.loads(node.id))


def _literal(node: ast.expr) -> Any:
    value = ast.literal_eval(_JsonConstants().visit(node))
    return json.loads(json.dumps(value))  # refuses sets and bytes


def _closing_bracket(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if depth <= 0:
            return token.end()
    raise ValueError("a bracket is never closed")


def _broken(text: str, opening: re.Match[str]) -> Read:
    body = re.split(r"</(?:tool_call|function|invoke)>", text[opening.end() :], maxsplit=1)[0]
    call = broken_call(body)
    name = opening.groupdict().get("name") or call.name
    return [call.model_copy(update={"name": name})], opening.end() + len(body)


def _objects(text: str, opening: re.Match[str]) -> Read:
    try:
        value, end = read_value(text, opening.end())
    except ValueError:
        return _broken(text, opening)
    return calls_in(value) or [broken_call(text[opening.end() : end])], end


def _named_object(text: str, opening: re.Match[str]) -> Read:
    try:
        value, end = read_value(text, opening.end())
    except ValueError:
        return _broken(text, opening)
    return [new_call(opening["name"], value)], end


def _elements(argument: str, closing: str) -> Callable[[str, re.Match[str]], Read]:
    """A reader for arguments in XML-like tags. Without its closing tag, a call may lack some of them."""
    next_argument, end_of_call = re.compile(rf"\s*{argument}", re.DOTALL), re.compile(rf"\s*{closing}")

    def read(text: str, opening: re.Match[str]) -> Read:
        arguments, position = {}, opening.end()
        while found := next_argument.match(text, position):
            arguments[found[1]], position = found[2], found.end()
        closed = end_of_call.match(text, position)
        return ([new_call(opening["name"], arguments)], closed.end()) if closed else _broken(text, opening)

    return read


# A value may hold its own closing tag, so only one that another tag of the call follows ends it.
_QWEN = _elements(
    r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>(?=\s*(?:<parameter=|</function>))", "</function>"
)
_INVOKE = _elements(
    r'<parameter name="([\w.-]+)"[^>]*>(.*?)</parameter>(?=\s*(?:<parameter |</invoke>))', "</invoke>"
)
_GLM = _elements(r"<arg_key>([\w.-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>", "</tool_call>")

# What opens a call, and how the rest is read. Where two open at one place, the earlier wins.
FORMS: list[tuple[re.Pattern[str], Callable[[str, re.Match[str]], Read]]] = [
    (re.compile(opening), reader)
    for opening, reader in (
        (rf"<tool_call>{_FENCE}(?=[{{\[]|$)", _objects),  # Hermes, Qwen, SmolLM
        (rf"<tool_call>{_NAME}\s*(?=<arg_key>|</tool_call>)", _GLM),
        (rf"<function={_NAME}>\s*(?=\{{)", _named_object),  # Llama 3.1
        (rf"(?:<tool_call>\s*)?<function={_NAME}>", _QWEN),  # Qwen3-Coder
        (rf'(?:<(?:function_calls|minimax:tool_call)>\s*)?<invoke name="{_NAME}">', _INVOKE),
        (
            r"(?:\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>)\s*(?=[{\[])",
            _objects,
        ),  # Mistral, Llama, Granite
        (
            rf"\[TOOL_CALLS\]\s*{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{{)",
            _named_object,
        ),  # newer Mistral
        (  # Kimi
            rf"(?:<\|tool_calls_section_begin\|>\s*)?<\|tool_call_begin\|>\s*(?:functions\.)?{_NAME}(?::\d+)?\s*"
            r"<\|tool_call_argument_begin\|>\s*",
            _named_object,
        ),
        (  # DeepSeek
            rf"(?:<｜tool▁calls▁begin｜>\s*)?<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?{_NAME}"
            rf"(?:<｜tool▁sep｜>)?{_FENCE}",
            _named_object,
        ),
        (  # gpt-oss
            rf"(?:<\|start\|>assistant)?<\|channel\|>commentary to=(?:functions\.)?{_NAME}"
            rf"[^{{]{{0,40}}<\|message\|>",
            _named_object,
        ),
    )
]
# The closing tags and fences that may follow a call.
CLOSINGS = re.compile(
    r"(?:[\s;,]*(?:```(?!\w)|</(?:tool_call|function|function_calls|minimax:tool_call)>|<[|｜][\w▁]*(?:end|call|eom_id)[|｜]>))*"
)
# How the forms above begin, for holding back a stream.
MARKERS = (
    *(
        "<tool_call>",
        "<function=",
        "<function_calls>",
        "<minimax:tool_call>",
        "<invoke name=",
        "[TOOL_CALLS]",
    ),
    *("<|python_tag|>", "<|tool_call", "<｜tool▁call", "<|start|>", "<|channel|>"),
)
