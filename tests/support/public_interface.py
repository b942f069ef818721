"""Lists what programs may rely on, one fact a line. Run it to record the list for the current version."""

import dataclasses
import inspect
import json
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from agent_tui import __version__
from agent_tui.batch.runner import EXIT_CODES
from agent_tui.cli.completion import all_places
from agent_tui.config.settings import Settings

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/fixtures/released"
PACKAGES = ("agent_tui", "agent_tui.remote", "agent_tui.testbed")
FOR_PLUGINS = {
    "agent_tui_tools.base": ("Context", "Prepared", "Result", "Tool", "ToolError"),
    "agent_tui_sandboxes.needs": ("Need",),
    "agent_tui_sandboxes.protocol": ("Command", "Exit", "Process", "Sandbox", "SandboxSpec"),
    "agent_tui_sessions.sqlite": ("SqliteStore",),
    "agent_tui_sessions.store": ("Store",),
}


def facts():
    exits = (f"exit {status} {code}" for status, code in EXIT_CODES.items())
    settings = Settings.model_json_schema()
    tables = {"config": settings, **settings["$defs"]}
    return {*_command_line(), *exits, *_fields("setting", tables), *_service(), *_python()}


def _command_line():
    for place in all_places():
        start = "agent-tui" + place.path.replace("/", " ")
        yield from (f"{start} {word}" for word in place.commands)
        for option in place.options:
            for flag in option.option_strings:
                yield f"{start} {flag}"
                yield from (f"{start} {flag} {choice}" for choice in option.choices or ())


def _fields(kind, schemas):
    for name, schema in schemas.items():
        for field, details in schema.get("properties", {}).items():
            yield f"{kind} {name}.{field}"
            yield from (f"{kind} {name}.{field} = {value}" for value in details.get("enum", ()))


def _service():
    """The schema also holds the events, which are the lines of `--output jsonl`."""
    schema = json.loads((ROOT / "docs/openapi.json").read_text())
    yield from _fields("json", schema["components"]["schemas"])
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield f"route {method} {path}"
            yield from (f"route {method} {path} {it['name']}" for it in route.get("parameters", ()))


def _python():
    public = {package: import_module(package).__all__ for package in PACKAGES} | FOR_PLUGINS
    for module, names in public.items():
        for name in names:
            yield from _object(f"python {module}.{name}", getattr(import_module(module), name))


def _object(label, thing):
    yield label
    if inspect.isfunction(thing):
        yield from _parameters(label, thing)
    elif inspect.isclass(thing):
        yield from (f"{label}.{name}" for name in _field_names(thing))
        for name, member in vars(thing).items():
            if not name.startswith(("_", "model_")):
                yield from _object(f"{label}.{name}", member)


def _field_names(kind):
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return kind.model_fields if issubclass(kind, BaseModel) else ()


def _parameters(label, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else position
        if parameter.name != "self":
            yield f"{label}({parameter.name}) {place}"
        if parameter.default is not parameter.empty:
            yield f"{label}({parameter.name}) optional"


if __name__ == "__main__":
    (RELEASED / f"{__version__}.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts())))
