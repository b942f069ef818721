import pytest

from agent_tui_sandboxes.code_index.extraction import extract
from agent_tui_sandboxes.code_index.languages import LANGUAGES, language_of
from agent_tui_sandboxes.code_index.syntax import syntax_issues

# Each sample uses `helper` on its one line marked USE, and names it in a comment and in a string.
SAMPLES = {
    "a.py": (
        """LIMIT, FLOOR = 3, 1
type Pair[T] = tuple[T, T]
class Basket:
    size: int = 0
    @property
    async def add(self):
        local = "helper"  # helper
        def inner(): pass
        return f"{helper()}"  # USE
def helper(): pass
""",
        "variable LIMIT, variable FLOOR, type Pair, class Basket, variable Basket.size, method Basket.add, "
        "function Basket.add.inner, function helper",
    ),
    "a.js": (
        """export const LIMIT = "helper"; // helper
export default class Basket { size = 0; add() { const local = 1; } }
export const total = async () => { let local = 2; };
function* helper() {}
exports.ship = function () {};
describe("x", () => { const local = <A b={helper} />; }); // USE
""",
        "variable LIMIT, class Basket, variable Basket.size, method Basket.add, function total, "
        "function helper, function ship",
    ),
    "a.ts": (
        """export type Size = "helper"; // helper
interface Priced { price: number; cost(): number }
enum Colour { Red, Blue = 2 }
namespace Shop { export function helper(): void {} }
abstract class Basket<T> { private n = 1; abstract add(): void; sum() {} }
const text = `${Shop.helper()}`; // USE
""",
        "type Size, interface Priced, variable Priced.price, declaration Priced.cost, enum Colour, "
        "variable Colour.Red, variable Colour.Blue, module Shop, function Shop.helper, class Basket, "
        "variable Basket.n, declaration Basket.add, method Basket.sum, variable text",
    ),
    "a.tsx": (
        """type Props = { id: "helper" }; // helper
function helper() { return <p>helper</p>; }
export const Row = (props: Props) =>
  <b onClick={helper} />; // USE
""",
        "type Props, function helper, function Row",
    ),
    "a.go": (
        """package shop
const Low, High = "helper", 2 // helper
type Basket[T any] struct { size int }
type Priced interface { Cost() int }
type ID = string
func (b *Basket[T]) Add() { var local = helper; _ = local } // USE
func helper() {}
""",
        "variable Low, variable High, struct Basket, variable Basket.size, interface Priced, "
        "declaration Priced.Cost, type ID, method Basket.Add, function helper",
    ),
    "a.rs": (
        """const NAME: &str = "helper"; // helper
pub struct Basket<T> { size: T }
enum Colour { Red }
trait Priced { fn cost(&self); }
impl<T> Priced for Basket<T> { fn cost(&self) { println!("{}", helper()); } } // USE
macro_rules! twice { () => {} }
mod inner { pub fn helper() {} }
""",
        "variable NAME, struct Basket, variable Basket.size, enum Colour, variable Colour.Red, trait Priced, "
        "declaration Priced.cost, impl Basket, method Basket.cost, macro twice, module inner, "
        "function inner.helper",
    ),
    "A.java": (
        """class Basket { static final String A = "helper", B = ""; // helper
  Basket() { Runnable local = this::helper; } // USE
  void helper() {}
  enum Colour { RED } }
record Point(int x) {}
interface Priced { int cost(); }
""",
        "class Basket, variable Basket.A, variable Basket.B, method Basket.Basket, method Basket.helper, "
        "enum Basket.Colour, variable Basket.Colour.RED, class Point, variable Point.x, "
        "interface Priced, method Priced.cost",
    ),
    "a.c": (
        """#define LIMIT 3 /* helper */
typedef struct basket { int size; } basket_t;
typedef void (*hook)(int);
enum colour { RED };
char *name = "helper";
int ship(void);
static char **helper(void) { int local = 0; return 0; }
int main(void) { helper(); } // USE
""",
        "macro LIMIT, type basket_t, struct basket_t.basket, variable basket_t.basket.size, type hook, "
        "enum colour, variable colour.RED, variable name, declaration ship, function helper, function main",
    ),
    "a.cpp": (
        """namespace shop {
template <class T> class Basket { int size; void add(); ~Basket() {} };
const int &helper() { auto local = R"(helper)"; } // helper
}
template <class T> void shop::Basket<T>::add() { helper(); } // USE
using Id = int;
""",
        "module shop, class shop.Basket, variable shop.Basket.size, declaration shop.Basket.add, "
        "method shop.Basket.~Basket, function shop.helper, method shop.Basket.add, type Id",
    ),
    "A.cs": (
        """namespace Shop { // helper
  public class Basket { string name = "helper"; public int Size { get; set; }
    int helper() => 1;
    void Add() { var local = $"{helper()}"; } } // USE
  record Point(int X); enum Colour { Red } }
""",
        "module Shop, class Shop.Basket, variable Shop.Basket.name, variable Shop.Basket.Size, "
        "method Shop.Basket.helper, method Shop.Basket.Add, class Shop.Point, variable Shop.Point.X, "
        "enum Shop.Colour, variable Shop.Colour.Red",
    ),
    "a.rb": (
        """module Shop # helper
  NAME = "helper"
  class Goods::Basket
    attr_reader :size, :owner
    def self.helper; end
    def empty? = "#{helper}" # USE
  end
end
""",
        "module Shop, variable Shop.NAME, class Shop.Goods.Basket, variable Shop.Goods.Basket.size, "
        "variable Shop.Goods.Basket.owner, method Shop.Goods.Basket.helper, method Shop.Goods.Basket.empty?",
    ),
    "a.php": (
        """<p>helper</p><?php // helper
function helper() { return 'helper'; }
trait Priced {}
class Basket { const LIMIT = 3; private $size; function add() { helper(); } } // USE
""",
        "function helper, trait Priced, class Basket, variable Basket.LIMIT, variable Basket.size, "
        "method Basket.add",
    ),
    "a.sh": (
        """export NAME="helper" # helper
helper() { local inner=1; }
function ship-it { echo "$(helper)"; } # USE
""",
        "variable NAME, function helper, function ship-it",
    ),
}


def test_every_language_has_a_sample():
    assert {language_of(path, b"") for path in SAMPLES} == set(LANGUAGES)


@pytest.mark.parametrize("path", SAMPLES)
def test_definitions_are_found_with_their_kinds_and_owners(path):
    text, expected = SAMPLES[path]
    symbols = extract(language_of(path, b""), text.encode()).symbols
    assert ", ".join(f"{symbol.kind} {symbol.full_name}" for symbol in symbols) == expected


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        ("a.js", "export const { add, drop: remove } = make(); const { join } = require('p')", "add remove"),
        ("a.js", "module.exports = class Basket { add() {} }", "Basket Basket.add"),
        ("a.js", "const Basket = class Inner {}", "Basket Basket.Inner"),
        ("a.ts", "declare module Shop {}", "Shop"),
        ("a.rs", "trait Priced { type Money; }", "Priced Priced.Money"),
        ("A.java", "@interface Route { String path(); }", "Route Route.path"),
        ("A.cs", "namespace Shop;", "Shop"),
        ("a.php", "<?php class A { function b(private int $size) {} }", "A A.b A.b.size"),
    ],
)
def test_rarer_forms_of_definition_are_found(path, text, names):
    symbols = extract(language_of(path, b""), text.encode()).symbols
    assert [symbol.full_name for symbol in symbols] == names.split()


async def test_a_name_is_found_however_it_is_written(code):
    code.write(
        {
            "a.rs": "struct Basket<T>(T);\nmacro_rules! twice { () => {} }\nfn ship() {}\n",
            "a.rb": "def save; end\ndef save!; end\n",
            "a.php": "<?php class A { private $size; }",
            "a.sh": "log.info() { :; }\n",
        }
    )
    places = {"Basket<T>": "a.rs:1", "twice!": "a.rs:2", "fn ship(x: u8)": "a.rs:3", "`ship`": "a.rs:3"}
    places |= {"save": "a.rb:1", "save!": "a.rb:2", "$size": "a.php:1", "log.info": "a.sh:1"}
    assert {name: (await code.find(name)).split()[0] for name in places} == places


@pytest.mark.parametrize("path", SAMPLES)
async def test_references_are_uses_in_code_and_not_in_comments_or_strings(code, path):
    text = SAMPLES[path][0]
    code.write({path: text})
    definition, _, references = (await code.find("helper")).partition("\nReferences:\n")
    assert definition.startswith(f"{path}:")
    uses = [f"{path}:{at}: {line.strip()}" for at, line in enumerate(text.split("\n"), 1) if "USE" in line]
    assert references.splitlines() == uses


@pytest.mark.parametrize("path", SAMPLES)
def test_a_stray_bracket_is_a_syntax_error_and_the_sample_has_none(path):
    language, text = language_of(path, b""), SAMPLES[path][0]
    assert syntax_issues(language, text.encode()) == []
    assert syntax_issues(language, f"{text}\n\n) (]\n".encode())


@pytest.mark.parametrize(
    ("first_line", "language"),
    [(b"#!/usr/bin/env python3.12\n", "python"), (b"#!/bin/sh -e\n", "bash"), (b"#!/usr/bin/fish\n", None)],
)
def test_a_script_without_a_suffix_is_known_by_its_first_line(first_line, language):
    assert language_of("bin/deploy", first_line) == language
