import asyncio

import pytest

from agent_tui.extensions.code import search
from agent_tui_sandboxes.code_index.lookup import MAX_REFERENCES, MAX_ROWS, complete
from agent_tui_sandboxes.code_index.repo_map import repository_map

SHOP = {
    "shop/basket.py": "class Basket:\n    def add(\n        self, item,\n    ) -> None:\n        pass\n",
    "shop/maths.py": "def add(a, b):\n    return a + b\n\ndef unused(): pass\n\ndef data(): pass\n",
    "app.py": "from shop.basket import Basket\ndata = basket = Basket()\nbasket.add(1)\nadded = re_add = 1\n",
    "tests/test_app.py": "from shop.basket import Basket\ndef test_it(data): pass\n",
}
TOPICS = {
    "net.ts": "// Waits after each failure.\nfunction retryRequest(url) {\n  sleep(backoffDelay);\n}\n",
    "billing/a.py": "def send_invoice(customer):\n    post(customer)\n",
    "b.py": "def make_thumbnail(file):\n    shrink(file)\n",
}


async def test_a_qualifier_picks_a_class_or_a_module(code):
    code.write(SHOP)
    method = "shop/basket.py:2-5 method Basket.add: def add(self, item) -> None\n"
    function = "shop/maths.py:1-2 function add: def add(a, b)\n"
    uses = "References:\napp.py:3: basket.add(1)"
    assert await code.find("add") == method + function + uses
    assert await code.find("Basket::add()") == method + uses
    assert await code.find("shop.maths.add") == function + uses


async def test_a_path_narrows_the_answer_and_case_matters(code):
    code.write(SHOP | {"tests2/a.py": "Basket()\n", "tests/b.py": "basket = 1\n"})
    references = (await code.find("Basket", path="tests")).partition("References:\n")[2]
    assert references == "tests/test_app.py:1: from shop.basket import Basket"


@pytest.mark.parametrize("name", ["BASKET", "Baskte", "Bas"])
async def test_a_near_miss_gets_suggestions(code, name):
    code.write(SHOP | {"app.py": ""})
    assert "Similar names: Basket" in await code.find(name)


@pytest.mark.parametrize("name", ['a" OR "b', "(", "*", "a.", "%", "NOT", "\0"])
async def test_no_name_is_taken_for_query_syntax(code, name):
    code.write(SHOP)
    assert (await code.find(name)).startswith("No definition")
    assert (await code.call("search_code", query=f"x {name}")).ok


async def test_many_references_are_cut_and_the_other_files_named(code):
    code.write({f"m{number:02}.py": f"ship({number})\n" * 9 for number in range(12)})
    lines = (await code.find("ship")).splitlines()
    assert sum(": ship(" in line for line in lines) == MAX_REFERENCES
    assert "m00.py" in lines[-1] and "m11.py" in lines[-1]


async def test_completion_goes_by_the_start_of_a_name(code):
    code.write(SHOP)
    for start, expected in (("AD", ["Basket.add", "add", "added"]), ("Basket.", ["Basket.add"])):
        found = (await code.index.ask(lambda view, start=start: complete(view, start, 5))).found
        assert [it.symbol.full_name for it in found] == expected


async def test_an_outline_shows_nesting_and_line_ranges_even_of_an_ignored_file(code):
    code.write(SHOP | {".gitignore": "shop\n"})
    expected = "1-5 class Basket\n  2-5 def add(self, item) -> None"
    assert await code.text("outline", path="shop/basket.py") == expected


async def test_a_long_outline_keeps_the_outer_level(code):
    code.write({"a.py": "class A:\n def a(): pass\n def b(): pass\n" * 200})
    rows = (await code.text("outline", path="a.py")).splitlines()
    assert sum("class A" in row for row in rows) == 200
    assert rows[MAX_ROWS:] == ["[350 lesser definitions are left out.]"]


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("a.md", "no language"),
        ("a.min.js", "is minified"),
        ("b.py", "does not exist"),
        ("../a.py", "outside"),
    ],
)
async def test_a_file_without_an_outline_is_explained(code, path, why):
    code.write({"a.md": "# A\n", "a.min.js": "f()"})
    assert why in await code.error("outline", path=path)


async def test_the_map_puts_what_is_used_first_and_never_passes_its_budget(code):
    code.write(SHOP)

    def maps(view):
        return {size: repository_map(view, size) for size in range(200)}

    by_size = (await code.index.ask(maps)).found
    assert all(len(text.encode()) <= size for size, text in by_size.items())
    assert by_size[25] == "shop/basket.py: Basket"
    assert "unused()" in by_size[199]


@pytest.mark.parametrize(
    "path",
    [
        *("tests/a.py", "test_a.py", "shop/tests.py", "integration-tests/a.py", "Shop.Tests/a.py"),
        *("shop/__mocks__/a.py", "testutil/a.py", "docs/conf.py", "examples/a.py", "shop/_vendor/a.py"),
        *("shop/a_pb2.py", "third_party/a.py", "benches/a.py"),
    ],
)
async def test_the_map_leaves_out_what_is_not_the_projects_own_however_much_it_is_used(code, path):
    users = {f"tests/test_{it}.py": f"from a import Helper\nHelper({it})\n" for it in range(5)}
    code.write(users | {path: "class Helper: pass\n", "shop/latest/contest.py": "class Basket: pass\n"})
    assert await code.text("outline", path=".") == "shop/latest/contest.py: Basket"


async def test_the_map_of_a_test_folder_lists_its_definitions(code):
    code.write(SHOP)
    assert await code.text("outline", path="tests") == "tests/test_app.py: test_it()"


async def test_the_map_leaves_out_compiled_copies_imports_and_inline_tests(code):
    compiled = dict.fromkeys(["a.js", "a.d.ts", "lib/a.cjs", "src/a.ts"], "class A {}\n")
    code.write({path: f"{text}// {path}" for path, text in compiled.items()})
    code.write({"b.js": "const A = require('./a')", "c.rs": "fn c() {}\nmod tests { fn works() {} }"})
    code.write({"src/main/java/com/example/D.java": "class D {}"})
    expected = "c.rs: c()\nsrc/a.ts: A\nsrc/main/java/com/example/D.java: D"
    assert await code.text("outline", path=".") == expected


async def test_a_name_from_a_dependency_is_no_vote_for_the_projects_own(code):
    code.write({f"m{it}.py": f"from pathlib import Path\nPath({it})\n" for it in range(5)})
    code.write({"a.py": "class Path: pass", "b.py": "class Used: pass", "c.py": "from b import Used"})
    assert (await code.index.ask(lambda view: repository_map(view, 12))).found == "b.py: Used"


async def test_the_map_looks_inside_namespaces_but_not_classes(code):
    code.write({"A.cs": "namespace My.Shop { class Basket { class Inner {} void Add() {} } }"})
    assert await code.text("outline", path=".") == "A.cs: Basket"


async def test_search_matches_parts_of_names_other_word_forms_and_comments(code):
    code.write(TOPICS)
    for query in ("where are requests retried?", "backoff", "waiting after failures"):
        assert (await code.text("search_code", query=query)).startswith("net.ts:1-4 retryRequest\n")


async def test_search_follows_edits_and_keeps_to_its_path(code):
    code.write(TOPICS)
    assert "b.py" not in await code.text("search_code", query="thumbnail", path="billing")
    code.write({"b.py": "\n\ndef shrink_all():\n    pass\n"})
    found = await code.text("search_code", query="shrink")
    assert found.startswith("b.py:3-4 shrink_all\n  3: def shrink_all():") and "thumbnail" not in found


async def test_search_finds_by_meaning_once_the_background_has_embedded(code):
    code.write(TOPICS)
    assert (await code.text("search_code", query="money")).startswith("Nothing matches")
    await code.search._fill_task
    assert (await code.text("search_code", query="money")).startswith("billing/a.py:1-2 send_invoice")
    await code.reopen()
    code.embedder.texts.clear()
    assert (await code.text("search_code", query="picture")).startswith("b.py:1-2 make_thumbnail")
    await code.search._fill_task
    assert code.embedder.texts == ["picture"]


@pytest.mark.parametrize("is_downloaded", [True, False])
async def test_search_works_without_the_embedder_and_says_why(code, is_downloaded):
    code.write(TOPICS)
    code.embedder.is_ready = is_downloaded
    code.embedder.failure = "There is no connection."
    assert "only words were matched" in await code.text("search_code", query="invoice")
    await code.search._fill_task
    found = await code.text("search_code", query="invoice")
    assert found.startswith("billing/a.py") and "There is no connection" in found


async def test_search_does_not_wait_long_for_the_embedder(code, monkeypatch):
    code.write(TOPICS)
    monkeypatch.setattr(search, "MEANING_SECONDS", 0.01)
    code.embedder.embed = lambda texts: asyncio.Event().wait()
    found = await code.text("search_code", query="invoice")
    assert found.startswith("billing/a.py") and "did not answer in time" in found
