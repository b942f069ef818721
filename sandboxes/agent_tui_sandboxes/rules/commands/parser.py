"""Finds every program that a command line would run, and every file that it redirects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from tree_sitter import Node

from .script import (
    HOLE,
    SPLIT,
    UNKNOWN,
    Script,
    SimpleCommand,
    Unparsable,
    is_harmless_variable,
    is_known,
    is_local_variable,
)
from .syntax import Source, ancestors
from .wrappers import unwrap

MAX_LENGTH = 200_000
# Judging holds up the interface, for a time that grows with the nodes. A quoted here-document is a handful.
MAX_NODES = 4000
_MAX_DEPTH = 12
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_KEYWORDS = re.compile(r"[{}!]|\[\[|if|then|el(se|if)|fi|for|while|until|do|done|case|esac|coproc|function")
_NOT_FILES = re.compile(r"/dev/(null|stdin|stdout|stderr|tty|fd/\d+)")
_REPEATED = ("for_statement", "c_style_for_statement", "while_statement", "function_definition")
# Arithmetic evaluates the text of a variable, which can assign to others and run substitutions.
_ARITHMETIC = SimpleCommand(("let", HOLE))
_PLAIN_EXPANSION = re.compile(r"\$\{#?(\w+|[@*#?])(\[(\d+|[@*])\])?(\}|:?[-+?]|[#%/^,]|:[ \d:-]+\})")


@lru_cache(maxsize=1)  # a step asks about its command several times
def parse_command(text: str) -> Script:
    """Parses a command line. It never raises: `Script.understood` says whether the result is complete.

    Callers share the result, so they must not change it.
    """
    script = Script()
    try:
        if not is_known(text):
            raise Unparsable
        _Reader(script, _Scope(), text).read()
    except (Unparsable, RecursionError):
        script.understood = False
    return script


@dataclass(frozen=True)
class _Scope:
    """What a command inherits from the wrappers around it."""

    variables: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = ()
    needs_approval: bool = True
    repeated: bool = False
    depth: int = 0


class _Reader:
    def __init__(self, script: Script, scope: _Scope, text: str) -> None:
        if len(text) > MAX_LENGTH or scope.depth > _MAX_DEPTH:
            raise Unparsable
        self._script = script
        self._scope = scope
        self._source = Source(text)
        script.nodes += self._source.root.descendant_count
        if script.nodes > MAX_NODES:
            raise Unparsable
        # tree-sitter hangs a command's trailing redirects, and the words after them, on an outer node.
        self._trailing: dict[int, list[Node]] = {}

    def read(self) -> None:
        if self._source.root.has_error:
            self._script.understood = False
        self._visit(self._source.root)

    def _visit(self, node: Node) -> None:
        if node.type == "command_substitution" and self._source.text(node).lstrip("$ \t\n").startswith("`"):
            self._backticks(self._source.text(node).lstrip("$ \t\n")[1:-1])
            return
        for step in (self._source.check, self._interpret):
            try:
                step(node)
            except Unparsable:
                self._script.understood = False
        for child in node.children:
            self._visit(child)

    def _interpret(self, node: Node) -> None:
        match node.type:
            case "command":
                self._command(node)
            case "declaration_command" | "unset_command":
                self._add(SimpleCommand(tuple(self._source.masked(child) for child in node.children)))
            case "redirected_statement":
                self._hand_over_redirects(node)
            case "file_redirect":
                self._redirect(node)
            case "heredoc_redirect":
                self._heredoc_substitutions(node)
            case "variable_assignment" | "for_statement":
                self._assignment(node)
            case "test_command":
                self._add(SimpleCommand(("test",)))
            case "function_definition":
                self._add(SimpleCommand(("function", HOLE)))
        if _evaluates_variables(node.type, self._source.text(node)):
            self._add(_ARITHMETIC)

    def _add(self, part: SimpleCommand) -> None:
        self._script.parts.append(replace(part, needs_approval=self._scope.needs_approval))

    def _command(self, node: Node) -> None:
        redirects = [child for child in node.children if child.type.endswith("_redirect")]
        nodes = [child for child in node.children if child not in redirects]
        redirects += self._trailing.pop(node.id, [])
        for redirect in redirects:
            nodes += _stray_words(redirect)
        repeated = self._scope.repeated or any(parent.type in _REPEATED for parent in ancestors(node))
        words = self._source.words(nodes)
        self._run(words, replace(self._scope, repeated=repeated), self._input(redirects))

    def _run(self, words: Sequence[str], scope: _Scope, stdin: str | None) -> None:
        words, scope = _take_variables(words, scope)
        if not words:
            return
        if _KEYWORDS.fullmatch(words[0]) or scope.depth > _MAX_DEPTH:
            raise Unparsable
        part = SimpleCommand(tuple(words), scope.variables, scope.needs_approval, scope.wrappers)
        wrapped = unwrap(part.basename, part.arguments, stdin)
        genuine = part.program == part.basename and not part.variables
        transparent = wrapped and wrapped.transparent and genuine
        self._script.parts.append(replace(part, needs_approval=False) if transparent else part)
        if part.program in ("cd", "pushd", "popd"):
            self._script.moves.append(HOLE if scope.repeated else _destination(part))
        if wrapped is None:
            return
        if wrapped.changes_folder:
            self._script.moves.append(HOLE)
        inner = replace(
            scope,
            wrappers=(*scope.wrappers, " ".join([*scope.variables, *words])),
            needs_approval=scope.needs_approval and not wrapped.covers_command,
            depth=scope.depth + 1,
        )
        for command in wrapped.commands:
            self._run(command, inner, stdin)
        for text in wrapped.sources:
            self._nested(text, inner)

    def _nested(self, text: str, scope: _Scope) -> None:
        if not is_known(text):
            self._script.parts.append(UNKNOWN)
        _Reader(self._script, scope, re.sub(f"[{HOLE}{SPLIT}]", "${_}", text)).read()

    def _backticks(self, body: str) -> None:
        if "`" in re.sub(r"\\.", "", body):
            self._script.understood = False
        scope = replace(self._scope, depth=self._scope.depth + 1)
        self._nested(re.sub(r"\\([$`\\])", r"\1", body), scope)

    def _hand_over_redirects(self, node: Node) -> None:
        redirects = [child for child in node.children if child.type.endswith("_redirect")]
        last = node.child_by_field_name("body")
        while last and last.type in ("pipeline", "list", "negated_command"):
            last = last.named_children[-1]
        redirects += self._trailing.pop(node.id, [])
        if last and last.type in ("command", "redirected_statement"):
            self._trailing[last.id] = redirects
        elif any(map(_stray_words, redirects)):
            raise Unparsable

    def _redirect(self, node: Node) -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        destinations = node.children_by_field_name("destination")
        if not destinations or operator.endswith("-") or destinations[0].type == "process_substitution":
            return
        target = self._source.words(destinations)[0]
        if _NOT_FILES.fullmatch(target) or (operator.endswith("&") and re.fullmatch(r"\d*-?", target)):
            return
        (self._script.writes if ">" in operator else self._script.reads).append(target)

    def _input(self, redirects: Sequence[Node]) -> str | None:
        """The text on a command's standard input, where one redirect gives it and no other could."""
        inputs = [node for node in redirects if "<" in self._source.text(node)[:3]]
        if len(inputs) != 1 or inputs[0].child_by_field_name("descriptor"):
            return None
        if inputs[0].type == "herestring_redirect":
            return " ".join(self._source.words(inputs[0].named_children))
        body, expands = self._heredoc(inputs[0])
        if body is None or inputs[0].child_by_field_name("redirect"):
            return None
        text = self._source.masked(body)
        return text + SPLIT if expands and re.search(r"[$`\\]", text) else text

    def _heredoc(self, node: Node) -> tuple[Node | None, bool]:
        """A here-document's body, and whether the shell expands variables and commands in it."""
        children = {child.type: child for child in node.children}
        start = children.get("heredoc_start")
        return children.get("heredoc_body"), not (
            start and re.search(r"""['"\\]""", self._source.text(start))
        )

    def _heredoc_substitutions(self, node: Node) -> None:
        """Finds the commands substituted in a here-document, or raises `Unparsable`.

        tree-sitter overlooks backticks there, and `$(` after an indent.
        """
        body, expands = self._heredoc(node)
        if body is None or not expands:
            return
        text = re.sub(r"\\.", "_", self._source.masked(body).replace("\\\n", ""))
        for match in re.finditer(r"`([^`]*)`|\$\(([^()]*)\)", text):
            self._backticks(match[1] or match[2] or "")
        if re.search(r"`|\$[(\[]|\$\{(?!\w+\})", text) or "\\\n" in self._source.text(body):
            raise Unparsable

    def _assignment(self, node: Node) -> None:
        """Treats a bare assignment as a command, since one such as `PATH=.` affects every later command."""
        name = node.child_by_field_name("name") or node.child_by_field_name("variable")
        if name is None or (node.parent and node.parent.type in ("command", "declaration_command")):
            return
        if not is_local_variable(self._source.text(name)):
            is_loop = node.type == "for_statement"
            self._add(
                SimpleCommand(
                    (f"{self._source.text(name)}={HOLE}" if is_loop else self._source.masked(node),)
                )
            )


def _take_variables(words: Sequence[str], scope: _Scope) -> tuple[Sequence[str], _Scope]:
    variables = list(scope.variables)
    while words and (assignment := _ASSIGNMENT.match(words[0])):
        # A quoted or slashed word may be a program after all, and under `env` an unquoted value may split.
        if not is_harmless_variable(assignment[1]) or re.search(f"[/{SPLIT}]", words[0]):
            variables.append(words[0])
        words = words[1:]
    return words, replace(scope, variables=tuple(variables))


def _stray_words(redirect: Node) -> list[Node]:
    """The command's own arguments, where they follow a redirect: the `x` in `rm > log x`."""
    if redirect.type == "file_redirect":
        closes = any(child.type in (">&-", "<&-") for child in redirect.children)
        return redirect.children_by_field_name("destination")[0 if closes else 1 :]
    inner = [word for child in redirect.children_by_field_name("redirect") for word in _stray_words(child)]
    return redirect.children_by_field_name("argument") + inner


def _destination(part: SimpleCommand) -> str:
    operands = [word for word in part.arguments if word not in ("--", "-P", "-L")]
    simple = part.program != "popd" and len(operands) == 1 and not operands[0].startswith(("-", "+"))
    return operands[0] if simple else HOLE


def _evaluates_variables(kind: str, text: str) -> bool:
    match kind:
        case "arithmetic_expansion":
            return bool(re.search(r"[A-Za-z_$`]", text.lstrip()[1:]))
        case "compound_statement":
            return text.startswith("((")
        case "c_style_for_statement":
            return True
        case "redirected_statement":
            return bool(re.search(r"(?<!\$)\{\w+\}[<>]", text))  # `{name}>file` assigns to name
        case "array":
            return "[" in text
        case "expansion":
            return not _PLAIN_EXPANSION.match(text.lstrip())
        case "test_command":
            numeric = text.startswith("[[") and re.search(r"\s-(eq|ne|lt|le|gt|ge)\s", text)
            return bool(numeric or re.search(r"-v\b", text))
    return False
