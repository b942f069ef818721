"""The repository map: the definitions that the rest of the code uses most, within a size budget."""

import json
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator

from .builder import is_secondary
from .saved_map import Item, fit, render
from .view import IndexView

_MAX_FILES = 4000
_MAX_PER_FILE = 8
_MAX_SAME_NAME = 10
_IMPORTS_BY_NAME = (".py", ".pyi", ".rs")
_FUNCTIONS = ("function", "method", "declaration")
# Top-level definitions, which other files can name. A namespace does not count as a level.
_OUTERMOST = """
WITH chosen AS NOT MATERIALIZED (SELECT * FROM symbols WHERE content IN (SELECT value FROM json_each(?1))),
    namespaces AS (SELECT content, ltrim(owner || '.' || name, '.') FROM chosen WHERE kind = 'module')
SELECT content, name, kind FROM chosen WHERE kind NOT IN ('module', 'impl', 'method')
    AND (depth = 0 OR kind != 'variable' AND (content, owner) IN namespaces)
"""


def repository_map(view: IndexView, max_bytes: int) -> str:
    return render(fit(ranked_definitions(view), max_bytes))


def ranked_definitions(view: IndexView, check: Callable[[], None] = lambda: None) -> Iterator[Item]:
    """The most used first. `check` is called often, and may raise to stop the work."""
    paths: dict[int, str] = {}
    for path, content in view.ranked(view.names)[:_MAX_FILES]:
        if content not in view.generated:
            paths.setdefault(content, path)
    if not paths:
        return
    defined: dict[str, dict[int, str]] = {}
    for content, name, kind in view.cache.rows(_OUTERMOST, json.dumps(list(paths))):
        if name.isprintable():
            defined.setdefault(name, {}).setdefault(content, kind)
    votes = _votes(view, defined, paths, check)
    weights = {content: 0.02 if is_secondary(path) else 1.0 for content, path in paths.items()}
    scores: dict[int, list[tuple[float, str, str]]] = {}
    for name, places in defined.items():
        for content, kind in places.items():
            weight = weights[content] * (0.1 if name[0] == "_" else 1) * (0.3 if kind == "variable" else 1)
            scores.setdefault(content, []).append(
                (-weight * (votes.get((name, content), 0) + 0.001), name, kind)
            )
    # Each further name from one file counts for less, so that the map spreads over the project.
    items = (
        (score / place**0.25, paths[content], f"{name}()" if kind in _FUNCTIONS else name)
        for content, found in scores.items()
        for place, (score, name, kind) in enumerate(sorted(found)[:_MAX_PER_FILE], 1)
    )
    yield from (
        (path, label) for _, path, label in sorted(items) if path.isprintable() and view.may_show(path)
    )


def _votes(
    view: IndexView, defined: dict[str, dict[int, str]], paths: dict[int, str], check: Callable[[], None]
) -> dict[tuple[str, int], float]:
    """Each file votes for the definitions that it seems to use.

    The more it uses, the less each vote counts.
    """
    votes: dict[tuple[str, int], float] = defaultdict(float)
    modules = {content: _module(path) for content, path in paths.items()}
    distinctive = {name for name, places in defined.items() if len(places) <= _MAX_SAME_NAME}
    for user, path in paths.items():
        check()
        rows = view.cache.rows("SELECT words FROM texts WHERE content = ?", user)
        words = set(rows[0][0].split() if rows else ())
        names = [name for name in words & distinctive if user not in defined[name]]
        weight = (0.3 if is_secondary(path) else 1) / math.sqrt(len(names) or 1)
        for name in names:
            share = weight / len(defined[name])
            for content in defined[name]:
                is_imported = name != modules[content] and modules[content] in words
                votes[name, content] += share if is_imported else share * _likelihood(name, path)
    return votes


def _likelihood(name: str, user: str) -> float:
    """How likely it is that a name refers to the definition, in a file that does not name its module."""
    if user.endswith(_IMPORTS_BY_NAME):
        return 0.01 if name.islower() else 0.2
    return 0.02 if name.islower() and "_" not in name else 1  # `data` is as likely a local variable


def _module(path: str) -> str:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if name in ("__init__", "index", "mod", "lib", "main") else name
