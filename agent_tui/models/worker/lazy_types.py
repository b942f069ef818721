"""Imports the OpenAI SDK's types on first use, which takes over half a second off litellm's import.

The SDK has thousands of types, and litellm uses few. This is done only for a package whose `__init__` does
nothing but re-export names. Any other is imported as usual.
"""

import ast
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

PACKAGES = ("openai.types", "openai.types.beta", "openai.types.responses", "openai.types.chat")

Origins = dict[str, tuple[str, str]]  # for each name, its module and its name there


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in PACKAGES else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
            return spec
        return None


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        origins = reexports(self.get_data(self.path))
        if origins is None:
            super().exec_module(module)
            return

        def load(name: str) -> object:
            if name not in origins:
                return _submodule(module, name)
            source, original = origins[name]
            value = getattr(importlib.import_module(source, module.__name__), original)
            setattr(module, name, value)
            return value

        vars(module).update(__getattr__=load, __all__=list(origins))


def import_with_lazy_types(name: str) -> ModuleType:
    """Imports a module. If that fails with lazy types, as it may with a new SDK, imports it as usual."""
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    try:
        return importlib.import_module(name)
    except Exception:
        sys.meta_path.remove(finder)
        for loaded in [it for it in sys.modules if it.partition(".")[0] in ("openai", "litellm")]:
            del sys.modules[loaded]
        return importlib.import_module(name)


def reexports(source: bytes) -> Origins | None:
    """The names that a module re-exports. None unless every statement is `from .module import Name`."""
    origins: Origins = {}
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.ImportFrom) or not statement.module:
            return None
        if statement.module == "__future__":
            continue
        for alias in statement.names:
            if statement.level != 1 or not alias.name[0].isupper():
                return None
            origins[alias.asname or alias.name] = (f".{statement.module}", alias.name)
    return origins


def _submodule(package: ModuleType, name: str) -> ModuleType:
    """Imports a submodule on attribute access, as the package's skipped `__init__` would have."""
    if PathFinder.find_spec(name, package.__path__) is None:
        raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
    return importlib.import_module(f".{name}", package.__name__)
