"""The supported languages, and how a file's language is detected."""

import os
import re
from pathlib import Path
from typing import NamedTuple

QUERY_FOLDER = Path(__file__).with_name("queries")


class Language(NamedTuple):
    """A language's file suffixes, grammar package and queries."""

    title: str
    suffixes: str
    module: str
    queries: str  # names of files in QUERY_FOLDER
    loader: str = "language"


LANGUAGES = {
    "python": Language("Python", ".py .pyi .pyw", "tree_sitter_python", "python"),
    "javascript": Language(
        "JavaScript", ".js .jsx .mjs .cjs", "tree_sitter_javascript", "ecmascript javascript jsx"
    ),
    "typescript": Language(
        "TypeScript",
        ".ts .mts .cts",
        "tree_sitter_typescript",
        "ecmascript typescript",
        "language_typescript",
    ),
    "tsx": Language("TSX", ".tsx", "tree_sitter_typescript", "ecmascript typescript jsx", "language_tsx"),
    "go": Language("Go", ".go", "tree_sitter_go", "go"),
    "rust": Language("Rust", ".rs", "tree_sitter_rust", "rust"),
    "java": Language("Java", ".java", "tree_sitter_java", "java"),
    "c": Language("C", ".c", "tree_sitter_c", "c"),
    # A .h file may be either, and the grammar of C++ reads nearly all of C.
    "cpp": Language("C++", ".h .cc .cpp .cxx .c++ .hh .hpp .hxx .ipp .tpp", "tree_sitter_cpp", "c cpp"),
    "c_sharp": Language("C#", ".cs", "tree_sitter_c_sharp", "c_sharp"),
    "ruby": Language("Ruby", ".rb .rake .gemspec", "tree_sitter_ruby", "ruby"),
    "php": Language("PHP", ".php .phtml", "tree_sitter_php", "php", "language_php"),
    "bash": Language("Bash", ".sh .bash", "tree_sitter_bash", "bash"),
}
_BY_SUFFIX = {suffix: name for name, language in LANGUAGES.items() for suffix in language.suffixes.split()}
_BY_INTERPRETER = {
    b"python": "python",
    b"node": "javascript",
    b"ruby": "ruby",
    b"php": "php",
    b"bash": "bash",
    b"sh": "bash",
}
_SHEBANG = re.compile(rb"#![^\n]{0,100}?\b(%s)[\d.]*\s" % b"|".join(_BY_INTERPRETER))


def may_be_code(name: str) -> bool:
    """Whether the name could be a source file's. One without a suffix may be a script."""
    _, dot, suffix = name.rpartition(".")
    return not dot or f".{suffix.lower()}" in _BY_SUFFIX


def language_of(path: str, data: bytes) -> str | None:
    if suffix := os.path.splitext(path)[1]:
        return _BY_SUFFIX.get(suffix.lower())
    shebang = _SHEBANG.match(data)
    return _BY_INTERPRETER[shebang[1]] if shebang else None
