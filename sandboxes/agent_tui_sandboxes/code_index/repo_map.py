"""The repository map: the definitions that the rest of the code uses most, within a size budget."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from itertools import islice

from .aliases import DEFAULT, family, module_of
from .builder import is_secondary
from .saved_map import Item, fit, render
from .view import IndexView

_MAX_VOTERS = 2000  # in a larger project, an even sample of the files votes
_MAX_PER_FILE = 8
_MAX_SAME_NAME = 10
_IMPORTS_BY_NAME = ("python", "javascript", "rust")
_FUNCTIONS = ("function", "method", "declaration")
_COMPILED = re.compile(r"\.(?:[cm]?js|d\.[cm]?ts)$")
_OWN_CRATE = ("crate", "super", "self")
_WORD = re.compile(r"\w+")
# Top-level definitions, less imports and Rust's test modules. A namespace does not count as a level.
_OUTERMOST = """
WITH chosen AS NOT MATERIALIZED (SELECT * FROM symbols WHERE content IN (SELECT value FROM json_each(?1))),
    namespaces AS (
        SELECT content, ltrim(owner || '.' || name, '.') FROM chosen
        WHERE kind = 'module' AND name NOT IN ('test', 'tests')
    )
SELECT content, name, kind FROM chosen WHERE kind NOT IN ('module', 'impl', 'method')
    AND (depth = 0 OR kind != 'variable' AND (content, owner) IN namespaces)
    AND (kind != 'variable' OR NOT EXISTS (
        SELECT 1 FROM aliases WHERE content = chosen.content AND +name = chosen.name AND module != ''
    ))
"""


def repository_map(view: IndexView, max_bytes: int) -> str:
    return render(fit(ranked_definitions(view), max_bytes))


def ranked_definitions(view: IndexView, check: Callable[[], None] = lambda: None) -> Iterator[Item]:
    """The definitions for the map, the most used first. `check` is called often, and may raise to stop.

    Tests, examples and vendored code are listed only where there is nothing else.
    """
    paths = _written_by_hand(view)
    own = [content for content, path in paths.items() if not is_secondary(path)]
    defined = _definitions(view, own) or _definitions(view, list(paths))
    votes = _votes(view, defined, paths, check)
    scores: dict[int, list[tuple[float, str, str]]] = {}
    for name, places in defined.items():
        for content, kind in places.items():
            weight = (0.1 if name[0] == "_" else 1) * (0.3 if kind == "variable" else 1)
            score = -weight * (votes.get((name, content), 0) + 0.001)
            scores.setdefault(content, []).append((score, name, kind))
    # Each further name from one file counts for less, so that the map spreads over the project.
    items = (
        (score / place**0.25, paths[content], f"{name}()" if kind in _FUNCTIONS else name)
        for content, found in scores.items()
        for place, (score, name, kind) in enumerate(sorted(found)[:_MAX_PER_FILE], 1)
    )
    return ((path, label) for _, path, label in sorted(items) if path.isprintable() and view.may_show(path))


def _written_by_hand(view: IndexView) -> dict[int, str]:
    """A path for each content id, leaving out generated files and JavaScript compiled from TypeScript."""
    files = [file for file in view.ranked(view.names) if file[1] not in view.generated]
    sources = {module_of(path) for path, _ in files if path.endswith((".ts", ".tsx")) and ".d." not in path}
    paths: dict[int, str] = {}
    for path, content in files:
        module = module_of(path)
        built = (module, tuple(part for part in module if part not in ("lib", "build", "out", "esm", "cjs")))
        if not _COMPILED.search(path) or sources.isdisjoint(built):
            paths.setdefault(content, path)
    return paths


def _definitions(view: IndexView, contents: list[int]) -> dict[str, dict[int, str]]:
    """For each name, its kind in each of the contents that define it."""
    defined: dict[str, dict[int, str]] = {}
    for content, name, kind in view.cache.rows(_OUTERMOST, json.dumps(contents)) if contents else ():
        if name.isprintable():
            defined.setdefault(name, {}).setdefault(content, kind)
    return defined


def _votes(
    view: IndexView, defined: dict[str, dict[int, str]], paths: dict[int, str], check: Callable[[], None]
) -> dict[tuple[str, int], float]:
    """Scores each definition by the files that seem to use it. A file that uses many counts less for each."""
    votes: dict[tuple[str, int], float] = defaultdict(float)
    modules = {content: module_of(path) for content, path in paths.items()}
    families = {content: family(path) for content, path in paths.items()}
    folders = {part for module in modules.values() for part in module}
    distinctive = {name for name, places in defined.items() if len(places) <= _MAX_SAME_NAME}
    for user, path in islice(paths.items(), 0, None, len(paths) // _MAX_VOTERS + 1):
        check()
        rows = view.cache.rows("SELECT words FROM texts WHERE content = ?", user)
        words = set(rows[0][0].split() if rows else ())
        names = [name for name in words & distinctive if user not in defined[name]]
        weight = (0.3 if is_secondary(path) else 1) / math.sqrt(len(names) or 1)
        imports = _Imports(view, user, families[user], words, folders)
        for name in names:
            places = [content for content in defined[name] if families[content] == families[user]]
            chances = [imports.chance(name, modules[content]) for content in places]
            for content, chance in zip(places, chances, strict=True):
                votes[name, content] += weight * chance / max(sum(chances), 1)
    return votes


class _Imports:
    """What one file imports, as evidence of which definitions it uses."""

    def __init__(
        self, view: IndexView, content: int, language: str | None, words: set[str], project: Container[str]
    ) -> None:
        self._words = words
        self._project = project  # the names of the project's modules and folders
        self._is_explicit = language in _IMPORTS_BY_NAME
        self._sources: dict[str, list[str]] = {}  # for each imported name, the words of its module
        self._modules: set[str] = set()  # what may have been imported as a whole
        for _, alias in view.cache.aliases("content = ?", content):
            *parts, name = alias.target.split(".")
            source = [*_WORD.findall(_COMPILED.sub("", alias.module).replace("-", "_")), *parts]
            self._sources[alias.name if name == DEFAULT else name] = source
            self._modules.update([name] if name else source[-1:])

    def chance(self, name: str, module: tuple[str, ...]) -> float:
        """How likely it is that the name, in this file, is the one defined in that module."""
        last = module[-1] if module else ""
        if not self._is_explicit or not self._sources:
            is_named = name != last and last in self._words
            return 1 if is_named or not name.islower() or "_" in name else 0.02  # `data` may be a local
        source = self._sources.get(name)
        if source is None:
            # It may be reached through its module, or through a package that re-exports it.
            if name != last and last in self._modules:
                return 1
            is_in_reach = not self._modules.isdisjoint(module) or not self._words.isdisjoint(module[:1])
            return 0.2 if is_in_reach and not name.islower() else 0.01
        if source[:1] == ["std"] or not all(it in self._project or it in _OWN_CRATE for it in source[-1:]):
            return 0
        return (
            1 if last in source[-1:] else 0.5 if not source or source[-1] in (*module, *_OWN_CRATE) else 0.1
        )
