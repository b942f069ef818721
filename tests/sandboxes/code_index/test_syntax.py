import re
from dataclasses import astuple
from itertools import product

import pytest

from agent_tui_sandboxes.code_index.sources import Source
from agent_tui_sandboxes.code_index.syntax import new_syntax_issues, syntax_issues

GO = "package a\n\nfunc a() {\n\tx := 1 +* / 2\n}\n\nfunc b() {\n\tf(1)\n}\n"


def lines_reported(path, old, new):
    before = old and Source.of(path, old.encode())
    found = new_syntax_issues(
        before, Source.of(path, new.encode()), lambda it: syntax_issues(it.language, it.text)
    )
    return [issue.line for issue in found]


@pytest.mark.parametrize(
    ("path", "text", "line"),
    [
        ("a.py", "def f():\nreturn 1\n", 2),
        ("a.py", "x = 1\nprint 'x'\n", 2),
        ("a.py", "x = 1\ny = f'{x'\n", 2),
        ("a.py", "x = 1\nprint(f'{x}'\n", 2),
        ("a.py", "if x:\n    a = 1\n      print(f'{a}')\n", 3),
        ("a.py", "def f():\n    pass\nreturn 1\n", 3),
        ("a.py", "x = 1\ndef f(a, a): pass\n", 2),
        ("a.c", "int f(void) {\n  return 1\n}\n", 2),
        ("a.c", "int f(void) { return 1 }\n", 1),
        ("a.cpp", "class Box {\n  int size;\n}\n", 3),
        ("a.c", "int f(void) {\n  if (a) {\n  return MAX_SIZE;\n}\n", 4),
        ("a.c", "int f(void) {\n  int a = ;\n}\n", 2),
        ("a.cpp", 'void f() {\n  std::string a = "x"\n  g(a);\n}\n', 2),
        ("a.ts", "const a = 1;\nconst b = f(a;\n", 2),
    ],
)
def test_an_error_in_a_new_file_is_placed(path, text, line):
    assert lines_reported(path, None, text)[:1] == [line]


def test_an_old_error_is_not_reported_when_it_moves_or_its_line_is_edited():
    assert lines_reported("a.go", GO, GO.replace("package a\n", "package a\n\n// More.\n")) == []
    assert lines_reported("a.go", GO, GO.replace("x :=", "y :=")) == []


def test_a_new_error_is_reported_beside_an_old_one():
    assert lines_reported("a.go", GO, GO.replace("f(1)", "f(1")) == [8]


def test_an_old_error_that_a_fix_uncovers_is_not_new():
    old = "x = = 1\n\n\n\ndef f(:\n    pass\n"
    assert lines_reported("a.py", old, old.replace("= =", "=")) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "type Pair = tuple[int, int]\nclass Box[T]: pass\nx = f'{d['k']}'\n"),
        ("a.py", "class Box[T = int]: pass\n"),
        ("a.py", "def f():\n    (a.\nb)\n    return '\\d'\n"),
        ("a.py", "await main()\nassert (x is 1, 'a warning only')\n"),
        ("a.c", "EXPORT int WINAPI f(void) { return 0; }\n"),
        ("a.c", "void f(void) {\n  list_for_each(item, head) {\n    g(item);\n  }\n}\n"),
        ("a.h", '#ifdef __cplusplus\nextern "C" {\n#endif\nint f(void);\n#ifdef __cplusplus\n}\n#endif\n'),
        ("a.h", "struct a { int class; };\nvoid f(int new, int template, int operator);\n"),
        ("a.js", "// @flow\nfunction f(a: ?number): void {}\n"),
    ],
)
def test_valid_code_that_a_parser_rejects_is_not_reported(path, text, recwarn):
    assert lines_reported(path, None, text) == []
    assert not recwarn


MODULE = '''import os


@cache
def first():
    return 1


class Box:
    size = 1

    def open(self):
        return 2

    @property
    def width(self):
        return 3


TEMPLATE = """

def generated():
    return 4

def other():
    pass
"""
'''


@pytest.mark.parametrize(("old", "part"), [("return 1", "first"), ("return 2", "open")])
def test_a_valid_edit_of_python_has_only_its_definition_compiled(old, part):
    compiled = []
    before, after = (Source.of("a.py", it.encode()) for it in (MODULE, MODULE.replace(old, "return 0")))
    assert not new_syntax_issues(
        before, after, lambda it: compiled.append(it.text) or syntax_issues(*astuple(it))
    )
    assert [re.findall(r"def (\w+)", it.decode()) for it in compiled] == [[part]]


@pytest.mark.parametrize(
    "line",
    ["x = 1", "@d", "return", "if x:", '"""a b"""', "(", "global os", "from __future__ import annotations"],
)
def test_an_error_is_found_in_a_part_whenever_it_is_in_the_whole(line):
    lines = MODULE.replace("import os", "os = 1").split("\n")
    for at, indent in product(range(len(lines)), ("", "    ", "        ")):
        new = "\n".join([*lines[:at], indent + line, *lines[at:]])
        assert lines_reported("a.py", "\n".join(lines), new) == lines_reported("a.py", None, new), new
