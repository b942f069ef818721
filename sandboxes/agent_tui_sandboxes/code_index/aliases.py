"""Follows imports, re-exports and aliases from a name to its definition, and back.

Modules are matched to files by their paths alone: no build configuration is read.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice

from .builder import MAX_FILES
from .extraction import Alias, Symbol
from .languages import language_of
from .view import IndexView

DEFAULT = "default"  # the name of a JavaScript module's default export
_MAX_STEPS = 300  # for one name, so that wide `export *` trees end
_MAX_CHAIN = 20
_MAX_CANDIDATES = 200
_SCRIPTS = ("javascript", "typescript", "tsx")
_ENTRY_FILES = ("__init__", "index", "mod", "lib", "main")
_USES_OWN_CRATE = re.compile(r"(?:^|/)(?:tests/|examples/|benches/|bin/|main\.rs$)")  # by its name

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Definition:
    """A symbol and the file that defines it."""

    path: str
    symbol: Symbol
    signature: str = field(default="", compare=False)


def as_definition(path: str, alias: Alias) -> Definition:
    return Definition(path, Symbol(alias.name, "alias", alias.owner, 0, alias.line, alias.line, alias.line))


def has_modules(path: str) -> bool:
    """Whether a file has to import the names that it uses. In other languages, any file can use any name."""
    return family(path) in ("python", "javascript", "rust", "go")


def family(path: str) -> str | None:
    """A file's language, with those that can import each other counted as one."""
    language = language_of(path, b"")
    return "javascript" if language in _SCRIPTS else "c" if language == "cpp" else language


@lru_cache(MAX_FILES)
def module_of(path: str) -> Parts:
    """The module name of a path, in parts: `src/shop/__init__.py` and `shop.ts` both give ("shop",)."""
    *folders, name = path.replace("-", "_").split("/")
    name = posixpath.splitext(name)[0].removesuffix(".d")
    is_folder = name in _ENTRY_FILES or path.endswith(".go")
    return tuple(part for part in (folders if is_folder else [*folders, name]) if part != "src")


class Resolver:
    """Resolves names within one view of the index. It caches what it reads, so use one for each query."""

    def __init__(self, view: IndexView) -> None:
        self._view = view
        self._aliases: dict[str, list[Alias]] = {}
        self._chain: list[tuple[str, Alias]] = []  # the aliases being followed
        self._seen: set[tuple[str, Parts]] = set()

    def named(self, name: str) -> list[tuple[str, Alias]]:
        """The aliases called `name` that rename something, as `import x as name` does, with their files."""
        return [it for it in self._where("name = ?", name) if _renames(it[1])]

    def target(self, path: str, alias: Alias) -> list[Definition]:
        """The definitions that an alias stands for. Empty if they are outside the index."""
        self._seen.clear()
        return self._follow(path, alias, ())

    def meaning(self, path: str, parts: Sequence[str]) -> list[Definition]:
        """What a dotted name stands for in a file."""
        self._seen.clear()
        return self._look_up(path, tuple(parts))

    def exported(self, module: Sequence[str], name: str) -> list[Definition]:
        """What a name stands for in the modules whose paths end like this."""
        self._seen.clear()
        files = filter(has_modules, self._best_matches(tuple(module)))
        return [it for path in files for it in self._look_up(path, (name,), is_outside=True)]

    def leading_to(self, definitions: Sequence[Definition]) -> Iterator[tuple[str, Alias]]:
        """The aliases that rename one of these definitions, directly or through other aliases."""
        waiting, done = [(it.path, it.symbol.name) for it in definitions], set()
        seen: set[tuple[str, Alias]] = set()
        for home, name in waiting:
            if (key := (home, name) if name == DEFAULT else name) in done:
                continue
            done.add(key)
            candidates = (it for it in self._with_target(home, name) if it not in seen)
            for path, alias in islice(candidates, _MAX_CANDIDATES):
                seen.add((path, alias))
                if not set(self.target(path, alias)).isdisjoint(definitions):
                    waiting.append((path, DEFAULT if alias.name == "*" else alias.name))
                    if alias.name != "*":
                        yield path, alias

    def _with_target(self, home: str, name: str) -> Iterator[tuple[str, Alias]]:
        if name != DEFAULT:
            return self._where("last = ?1 AND name != ?1", name)
        may_name_it = "instr(replace(module, '-', '_'), ?) OR module GLOB '*[./]' OR instr(module, 'index')"
        condition = f"last IN (?, '') AND module != '' AND ({may_name_it})"
        importers = self._where(condition, DEFAULT, "".join(module_of(home)[-1:]))
        return (it for it in importers if home in self._files(it[0], it[1].module, ()))

    def _where(self, condition: str, *values: str) -> Iterator[tuple[str, Alias]]:
        by_content: dict[int, list[Alias]] = {}
        for content, alias in self._view.cache.aliases(condition, *values):
            by_content.setdefault(content, []).append(alias)
        return ((path, it) for path, content in self._view.shown(by_content) for it in by_content[content])

    def _look_up(self, path: str, parts: Parts, is_outside: bool = False) -> list[Definition]:
        """The definitions that a dotted name refers to in a file.

        With `is_outside`, only what another file would get by importing this one.
        """
        if (path, parts) in self._seen or len(self._seen) > _MAX_STEPS or not self._view.may_show(path):
            return []
        self._seen.add((path, parts))
        aliases = self._aliases_in(path)
        bound = [
            it for it in aliases if it.name == parts[0] and not it.owner and (path, it) not in self._chain
        ]
        found = [found for it in bound for found in self._follow(path, it, parts[1:])]
        found = found or ([] if parts == (DEFAULT,) else self._defined(path, parts))
        if found or any(it.module for it in bound):
            return found
        for star in (it for it in aliases if it.name == "*"):
            if found := self._follow(path, star, parts):
                return found
        return [] if is_outside else self._elsewhere(path, parts)

    def _follow(self, path: str, alias: Alias, rest: Parts) -> list[Definition]:
        if (path, alias) in self._chain or len(self._chain) > _MAX_CHAIN:
            return []
        self._chain.append((path, alias))
        found = self._step(path, alias, (*filter(None, alias.target.split(".")), *rest))
        self._chain.pop()
        return found

    def _step(self, path: str, alias: Alias, parts: Parts) -> list[Definition]:
        if alias.module:
            return self._imported(path, alias.module, parts or (DEFAULT,))
        if not parts:
            return [as_definition(path, alias)]  # a default export without a name
        if alias.owner and (members := self._defined(path, (alias.owner.rpartition(".")[2], *parts))):
            return members
        return self._look_up(path, parts)

    def _imported(self, path: str, module: str, parts: Parts) -> list[Definition]:
        """The definitions of a dotted name imported from `module`. Its first parts may be submodules."""
        for count in range(len(parts)):
            for file in self._files(path, module, parts[:count]):
                if found := self._look_up(file, parts[count:], is_outside=True):
                    return found
        return []

    def _defined(self, path: str, parts: Parts) -> list[Definition]:
        *owners, name = parts
        rows = self._view.cache.symbols(
            "content = ? AND +name = ? COLLATE BINARY", self._contents[path], name
        )
        owner = owners[-1] if owners else ""
        symbols = [it for _, it in rows if it.kind != "impl" and it.owner.rpartition(".")[2] == owner]
        return [found for it in symbols for found in self._unaliased(Definition(path, it))]

    def _unaliased(self, definition: Definition) -> list[Definition]:
        path, symbol = definition.path, definition.symbol
        for alias in self._aliases_in(path):
            if (alias.name, alias.line) == (symbol.name, symbol.line):
                return self._follow(path, alias, ()) or [definition]
        return [definition]

    def _elsewhere(self, path: str, parts: Parts) -> list[Definition]:
        """Looks for a name that the file neither defines nor imports."""
        if not has_modules(path):
            return self._anywhere(path, parts)
        siblings = self._ending_with(module_of(path), is_whole=True) if path.endswith(".go") else []
        found = [it for file in siblings for it in self._look_up(file, parts, is_outside=True)]
        return found or (self._imported(path, parts[0], parts[1:]) if family(path) != "javascript" else [])

    def _anywhere(self, path: str, parts: Parts) -> list[Definition]:
        *owners, name = parts
        rows = self._view.cache.symbols("name = ?1 AND name = ?1 COLLATE BINARY", name)
        places = (Definition(file, it) for content, it in rows for file, _ in self._view.shown([content]))
        found = [it for it in places if family(it.path) == family(path)]
        if owners:  # a file may give its namespace without enclosing anything in it
            members = [it for it in found if it.symbol.owner.rpartition(".")[2] == owners[-1]]
            unowned = [it for it in found if not it.symbol.owner and owners[0] != "std"]
            found = members or [it for it in unowned if owners[-1] in module_of(it.path)] or unowned
        return [real for it in found for real in self._unaliased(it)]

    def _files(self, path: str, module: str, inner: Parts) -> list[str]:
        """The files that an import in `path` may mean, the nearest first."""
        language, folder = family(path), posixpath.dirname(path)
        if language == "python" and module.startswith("."):
            name = module.lstrip(".")
            module = "./" + "../" * (len(module) - len(name) - 1) + name.replace(".", "/")
        if module.startswith("."):
            joined = posixpath.normpath(posixpath.join(folder, module, *inner))
            is_file = language == "javascript" and family(joined) == language
            file = joined if is_file else "index" if joined == "." else f"{joined}.x"
            found = self._ending_with(module_of(file), is_whole=True)
        elif language == "rust":
            found = self._ending_with(_rust_module(path, (module, *inner)))
            if not found and module != "std" and _USES_OWN_CRATE.search(path):
                found = self._ending_with(_rust_module(path, ("crate", *inner)))
        elif language == "python":
            parts = (*module.split("."), *inner)
            found = [it for it in self._ending_with(parts) if not self._is_in_package(it, len(parts))]
        else:  # the start is a host or a package's scope, which is not in the path
            found = self._best_matches(module_of(f"{module}.x"))
        same_kind = (it for it in found if family(it) == language)
        return sorted(same_kind, key=lambda it: (-len(posixpath.commonprefix([path, it])), ".d." in it, it))

    def _is_in_package(self, path: str, depth: int) -> bool:
        """Whether the module is inside a Python package: `import json` cannot mean `flask/json.py`."""
        above = path.removesuffix("/__init__.py").split("/")[:-depth]
        return bool(above) and "/".join([*above, "__init__.py"]) in self._contents

    def _best_matches(self, module: Parts) -> list[str]:
        """The files that share the longest ending with a module's name."""
        endings = (module[start:] for start in range(len(module)))
        return next(filter(None, map(self._ending_with, endings)), [])

    def _ending_with(self, module: Parts, is_whole: bool = False) -> list[str]:
        files = self._by_last_part.get(module[-1:], [])
        return [it for it in files if module_of(it)[0 if is_whole else -len(module) :] == module]

    def _aliases_in(self, path: str) -> list[Alias]:
        if path not in self._aliases:
            self._aliases[path] = [
                it for _, it in self._view.cache.aliases("content = ?", self._contents[path])
            ]
        return self._aliases[path]

    @cached_property
    def _contents(self) -> dict[str, int]:
        return {path: content for content, paths in self._view.names.items() for path in paths}

    @cached_property
    def _by_last_part(self) -> dict[Parts, list[str]]:
        files: dict[Parts, list[str]] = {}
        for path in self._contents:
            files.setdefault(module_of(path)[-1:], []).append(path)
        return files


def _renames(alias: Alias) -> bool:
    return alias.name != alias.target.rpartition(".")[2]


def _rust_module(path: str, parts: Parts) -> Parts:
    crate = module_of(f"{path.rpartition('src/')[0]}lib.rs")
    module = module_of(path) if parts[0] in ("self", "super") else ()
    for part in parts:
        if part == "super":
            module = module[:-1]
        elif part != "self":
            module = crate if part == "crate" else (*module, part)
    return module
