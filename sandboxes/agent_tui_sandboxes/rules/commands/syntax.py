"""tree-sitter's view of a command line, and the places where it is known to differ from the shell's."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from .script import SPLIT, Unparsable, unquote

EXPANSIONS = (
    "simple_expansion",
    "expansion",
    "command_substitution",
    "process_substitution",
    "arithmetic_expansion",
)
_BLANK = re.compile(rb"(?:[ \t\n]|\\\n)*")
_BETWEEN_WORDS = re.compile(rb"(?:[ \t]|\\\n)*")
_WITHIN_WORD = re.compile(rb"(?:\\[\n \t])*")
_SUBSTITUTION = re.compile(r"`|[$<>]\(|\$\[")
# Common spellings that the grammar misparses. It gets substitutes of the same length, and words are still
# read from the original.
_SUBSTITUTES = (
    (rb"(?<= )-(?= +\d*[<>])", b"_"),  # python3 - <<END
    (rb"(?<=\n)\\(?=[A-Za-z])", b"."),  # \rm, at the start of a line
    (rb"(?<=[\w'\"] )2>&1(?= *\|)", b"    "),  # <<END 2>&1 | tail
    (rb"(?<= )==(?= *(?:$|[\n;&|)]))", b"__"),  # echo == title ==
)


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


class Source:
    """A command line with its tree-sitter syntax tree."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode(errors="replace")
        self._parsed = self._bytes
        for pattern, substitute in _SUBSTITUTES:
            self._parsed = re.sub(pattern, substitute, self._parsed)
        self.root = tree_sitter.Parser(_language()).parse(self._parsed).root_node

    def text(self, node: Node) -> str:
        return self._bytes[node.start_byte : node.end_byte].decode(errors="replace")

    def masked(self, node: Node) -> str:
        """A node's text with a marker in place of each expansion, such as `$x`. The input for `unquote`."""
        return self._masked(node.start_byte, node.end_byte, [node])

    def words(self, nodes: Sequence[Node]) -> list[str]:
        """The values of these word nodes. tree-sitter cuts some words in two, as at an escaped newline."""
        groups: list[list[Node]] = []
        for node in sorted(nodes, key=lambda node: node.start_byte):
            if groups and _WITHIN_WORD.fullmatch(self._bytes, groups[-1][-1].end_byte, node.start_byte):
                groups[-1].append(node)
            else:
                groups.append([node])
        return [unquote(self._masked(group[0].start_byte, group[-1].end_byte, group)) for group in groups]

    def _masked(self, start: int, end: int, nodes: Sequence[Node]) -> str:
        pieces = []
        for expansion in (found for node in nodes for found in _expansions(node)):
            text = self.text(expansion)
            blank = text[: len(text) - len(text.lstrip())]  # in a string, the node may start at a space
            # "$@" and "${list[@]}" split into words although they are quoted.
            many = expansion.type.endswith("expansion") and "@" in text
            mask = blank + SPLIT * (2 if many else 1)
            pieces += [self._bytes[start : expansion.start_byte], mask.encode()]
            start = expansion.end_byte
        return b"".join([*pieces, self._bytes[start:end]]).decode(errors="replace")

    def check(self, node: Node) -> None:
        """Raises `Unparsable` if the shell may read this node differently. Its children are not checked."""
        if node.is_error or node.is_missing or not self._gaps_are_blank(node):
            raise Unparsable
        if node.type == "comment":
            before = self._bytes[: node.start_byte]
            if not re.search(rb"(?:\A|(?<!\\)[ \t\n;&|(])\Z", before[-2:]):
                raise Unparsable
        elif node.type == "heredoc_redirect":
            self._check_heredoc(node)
        elif node.type == "test_command":
            # Between single brackets these are operators of the shell, not of the test.
            bare = re.sub(r"""\\.|'[^']*'|"[^"]*\"""", "", self.masked(node))
            if not bare.startswith("[[") and re.search(r"[<>|&;\n]", bare):
                raise Unparsable
        elif node.child_count == 0 and node.is_named and not node.type.startswith("heredoc"):
            self._check_leaf(node)

    def _check_leaf(self, node: Node) -> None:
        literal = node.type in ("raw_string", "ansi_c_string", "string_content")
        if literal and not any(parent.type in ("expansion", "subscript") for parent in ancestors(node)):
            return
        if _SUBSTITUTION.search(re.sub(r"\\.", "_", self.text(node).replace("\\\n", ""))):
            raise Unparsable

    def _gaps_are_blank(self, node: Node) -> bool:
        if node.child_count == 0 or node.type in ("string", "heredoc_body", "expansion"):
            return True
        start, end = (0, len(self._bytes)) if node.parent is None else (node.start_byte, node.end_byte)
        starts = [start, *(child.end_byte for child in node.children)]
        ends = [*(child.start_byte for child in node.children), end]
        one_line = node.type in ("command", "file_redirect", "herestring_redirect", "redirected_statement")
        one_line = one_line or node.type in ("declaration_command", "unset_command", "variable_assignment")
        blank = _BETWEEN_WORDS if one_line else _BLANK
        return all(blank.fullmatch(self._parsed, *gap) for gap in zip(starts, ends, strict=True))

    def _check_heredoc(self, node: Node) -> None:
        """Checks that a here-document ends where the shell would end it: at the first delimiter line."""
        children = {child.type: child for child in node.children}
        if not children.keys() >= {"heredoc_start", "heredoc_body", "heredoc_end"}:
            raise Unparsable
        delimiter = re.escape(unquote(self.text(children["heredoc_start"])).encode())
        indent = rb"\t*" if "<<-" in children else b""
        line = re.compile(b"^" + indent + delimiter + b"$", re.MULTILINE)
        end = line.search(self._bytes, children["heredoc_start"].end_byte)
        if end is None or end.end() != children["heredoc_end"].end_byte:
            raise Unparsable


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        node = node.parent
        yield node


def _expansions(node: Node) -> Iterator[Node]:
    if node.type in EXPANSIONS:
        yield node
    else:
        for child in node.children:
            yield from _expansions(child)
