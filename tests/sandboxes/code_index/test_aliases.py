import pytest

PY = {"shop/basket.py": "class Real: pass\n"}
TS = {"shop/basket.ts": "export class Real {}\n"}
JS = {"shop/basket.js": "function Real() {}\nmodule.exports = { Real }\n"}
RS = {"src/shop/basket.rs": "pub struct Real;\n"}
GO = {"shop/basket.go": "package shop; func Real() {}\n"}
FROM_TS = {"app.ts": "import { Other } from './shop'\nOther() // USE\n"}
FROM_JS = {"app.js": "const { Other } = require('./shop')\nOther() // USE\n"}
FROM_RS = {"src/app.rs": "use crate::shop::Other;\nfn f(a: Other) {} // USE\n"}
# The first file defines Real. Each case calls it Other, on the line marked USE.
CASES = {
    "python assignment": PY | {"a.py": "from shop.basket import Real\nOther = Real\nOther() # USE\n"},
    "python attribute": PY | {"a.py": "import shop.basket\nOther = shop.basket.Real\nOther() # USE\n"},
    "python import": PY | {"a.py": "def f():\n from shop.basket import Real as Other\n Other() # USE\n"},
    "python type": PY | {"a.py": "import shop.basket as b\ntype Other[T] = b.Real[T]\nx: Other # USE\n"},
    "python package": PY
    | {
        "shop/__init__.py": "from .basket import Real as Other\n",
        "a.py": "import shop\nshop.Other() # USE\n",
    },
    "python chain": PY
    | {
        "shop/__init__.py": "from .inner.names import *\n",
        "shop/inner/names.py": "from .. import basket\nMiddle = basket.Real\n",
        "a.py": "from shop import Middle as Other\nOther() # USE\n",
    },
    "python method": {"a.py": "class A:\n def Real(): pass\n Other = Real\n", "b.py": "a.Other() # USE\n"},
    "export as": TS | {"shop/index.ts": "export { Real as Other } from './basket.js'\n"} | FROM_TS,
    "export star": TS
    | {"shop/b.ts": "import { Real } from './basket'\nexport { Real as Other }\n"}
    | {"shop/index.ts": "export * from './b'\n"}
    | FROM_TS,
    "export namespace": TS
    | {"shop/index.ts": "export * as all from './basket'\n"}
    | {"app.ts": "import { all } from '@/shop'\nconst Other = all.Real\nOther() // USE\n"},
    "export default": {"shop/a.tsx": "export default function Real() {}\n"}
    | {"shop/index.ts": "export { default as Other } from './a'\n"}
    | FROM_TS,
    "import default": {
        "a.js": "class Real {}\nexport default Real\n",
        "b.js": "import Other from './a'\nOther() // USE",
    },
    "typescript type": TS
    | {"a.ts": "import * as b from './shop/basket'\ntype Other = b.Real<1>\nlet a: Other // USE"},
    "typescript require": {
        "a.ts": "class Real {}\nexport = Real",
        "b.ts": "import Other = require('./a')\nOther() // USE",
    },
    "exports object": JS
    | {"shop/index.js": "const b = require('./basket')\nmodule.exports = { Other: b.Real }"}
    | FROM_JS,
    "exports member": JS | {"shop/index.js": "exports.Other = require('./basket').Real\n"} | FROM_JS,
    "exports spread": JS
    | {"shop/index.js": "module.exports = { ...require('./basket') }\n"}
    | {"app.js": "const { Real: Other } = require('./shop')\nOther() // USE\n"},
    "exports whole": {
        "a.js": "module.exports = function Real() {}\n",
        "b.js": "module.exports = require('./a')",
    }
    | {"c.js": "const Other = require('./b')\nOther() // USE\n"},
    "pub use": RS | {"src/shop/mod.rs": "pub use self::basket::Real as Other;\n"} | FROM_RS,
    "pub use list": RS | {"src/shop/mod.rs": "pub use crate::{shop::{basket::{Real as Other}}};\n"} | FROM_RS,
    "rust type": RS | {"src/shop/mod.rs": "use basket::*;\npub type Other<T> = Real<T>;\n"} | FROM_RS,
    "rust super": RS
    | {"src/shop/b.rs": "use super::basket::{self};\ntype Other = basket::Real;\nfn f(a: Other) {} // USE"},
    "rust own crate": RS | {"tests/a.rs": "use mine::shop::basket::Real as Other;\nfn f(a: Other) {} // USE"},
    "go variable": GO
    | {"api/a.go": 'package api\nimport "example.com/x/shop"\nvar Other = shop.Real\n'}
    | {"b.go": 'package main\nimport v1 "example.com/x/api"\nfunc f() { v1.Other() } // USE\n'},
    "go type": {
        "a.go": "package a; type Real int",
        "b.go": "package a\ntype Other = Real",
        "c.go": "package a\nvar x Other // USE",
    },
    "typedef": {
        "a.h": "struct Real { int a; };",
        "b.h": "typedef struct Real Other;",
        "c.c": "Other x; // USE",
    },
    "define": {"a.c": "void Real() {}", "b.h": "#define Other Real\n", "c.c": "void f() { Other(); } // USE"},
    "using": {
        "a.cpp": "namespace s { class Real {}; }",
        "b.cpp": "using Other = s::Real<int>;\nOther x; // USE",
    },
    "c#": {
        "A.cs": "namespace Shop; class Real {}",
        "B.cs": "using Other = Shop.Real;\nclass B : Other {} // USE",
    },
    "java": {
        "A.java": "class A { int Real; }",
        "B.java": "class B { int Other = A.Real;\nint f() { return Other; } } // USE",
    },
    "ruby constant": {"a.rb": "class Real; end", "b.rb": "Other = Real", "c.rb": "Other.new # USE"},
    "ruby method": {
        "a.rb": "class A; def Real; end\nalias_method :Other, :Real\nend",
        "b.rb": "a.Other() # USE",
    },
    "ruby alias": {"a.rb": "class A; def Real; end\nalias :Other :Real\nend", "b.rb": "a.Other() # USE"},
    "php use": {
        "a.php": "<?php class Real {}",
        "b.php": "<?php use Shop\\Real as Other;\nnew Other(); // USE",
    },
    "php class_alias": {
        "a.php": "<?php class Real {}\nclass_alias(Real::class, 'Other');\nnew Other(); // USE"
    },
    "bash": {"a.sh": "Real() { :; }\nalias Other='Real -x'\nOther # USE\n"},
}


@pytest.mark.parametrize("case", CASES)
async def test_an_alias_leads_to_the_definition_and_its_uses_count(code, case):
    code.write(CASES[case])
    for name in ("Other", "Real"):
        definitions, _, references = (await code.find(name)).partition("\nReferences:\n")
        first, *others = definitions.splitlines()
        assert (
            first.startswith(f"{next(iter(CASES[case]))}:") and "Real: " in first and " alias " not in first
        )
        assert any(" alias " in line and "Other: " in line for line in others)
        assert references.count("USE") == 1


async def test_a_name_that_means_something_else_in_another_file_is_not_a_use(code):
    code.write(PY | {"a.py": "from shop.basket import Real as B\nB()\nx.B\n", "b.py": "class B: pass\nB()\n"})
    assert (await code.find("Real")).endswith("References:\na.py:2: B()")


async def test_a_package_as_qualifier_picks_what_it_exports(code):
    code.write(PY | {"shop/old.py": "class Real: pass\n", "shop/__init__.py": "from .basket import *\n"})
    assert await code.find("shop.Real") == "shop/basket.py:1 class Real: class Real: pass\nNo references."


@pytest.mark.parametrize(
    "files",
    [
        {"app/json.py": "def loads(): pass", "app/__init__.py": "from json import loads as Other"},
        {"src/io.rs": "fn loads() {}", "src/lib.rs": "use std::{io::loads as Other};"},
        {"a.ts": "function loads() {}", "b.ts": "import { loads as Other } from 'yaml'"},
    ],
)
async def test_a_name_from_a_dependency_does_not_lead_to_one_of_the_projects(code, files):
    code.write(files)
    definition, references = (await code.find("Other")).splitlines()
    assert " alias Other: " in definition and references == "No references."


async def test_a_default_export_without_a_name_is_found_by_its_import(code):
    code.write({"a.js": "export default () => 1\n", "b.js": "import one from './a'\n"})
    assert "a.js:1 alias default: export default () => 1" in await code.find("one")


async def test_local_variables_and_expressions_are_not_aliases(code):
    code.write({"a.py": "class Real: pass\nfirst = Real[0].x\nmade = Real().x\ndef f():\n local = Real\n"})
    assert " alias " not in await code.find("Real")


async def test_cycles_end(code):
    code.write(
        {
            "a.py": "from b import y as x\nfrom b import *\nz = z.z",
            "b.py": "from a import x as y\nfrom a import *",
        }
    )
    assert (await code.find("x")).startswith("a.py:1 alias x")
    assert (await code.find("a.missing")).startswith("No definition")


async def test_an_alias_does_not_lead_into_or_out_of_a_hidden_file(code):
    code.write(PY | {"a.py": "from shop.basket import Real as Other\n"})
    await code.find("Other")
    code.hidden.add("shop/basket.py")
    assert "basket.py" not in await code.find("Other")
    code.hidden = {"a.py"}
    assert "Other" not in await code.find("Real")
