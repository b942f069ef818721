"""Lists what the user docs promise to programs, one fact a line. Run it to record the list at a release.

A fact is promised if one page of the docs shows all of its words as code.
"""

import inspect
import json
import re
from importlib import import_module
from pathlib import Path

from agent_tui import __version__
from agent_tui.batch.runner import EXIT_CODES
from agent_tui.cli.completion import all_arguments, whole_parser
from agent_tui.config.settings import Settings

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/fixtures/released"
NOT_FOR_USERS = ("architecture.md", "changelog.md", "contributing.md")
# The modules that docs/python-api.md names.
PACKAGES = ("agent_tui", "agent_tui.remote", "agent_tui.testbed")
FOR_PLUGINS = {
    "agent_tui_tools.base": ("Context", "Prepared", "Result", "Tool", "ToolError"),
    "agent_tui_sandboxes.needs": ("Need",),
    "agent_tui_sandboxes.protocol": ("Command", "Exit", "Process", "Sandbox", "SandboxSpec"),
    "agent_tui_sessions.sqlite": ("SqliteStore",),
    "agent_tui_sessions.store": ("Store",),
}
# The docs tell a plugin to implement this module's protocol, without listing the members.
PROMISED_WHOLE = "agent_tui_sandboxes.protocol"


def facts():
    """All that this version offers, each with the words that the docs must show to promise it."""
    exits = {f"exit {status} {code}": [] for status, code in EXIT_CODES.items()}
    return exits | dict([*_command_line(), *_settings(), *_service(), *_python()])


def promised(offered, root=ROOT):
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("docs/examples/*.py")]
    shown = [_words_in_code(page) for page in pages if page.name not in NOT_FOR_USERS]
    return sorted(fact for fact, words in offered.items() if any(page >= set(words) for page in shown))


def _words_in_code(page):
    text = page.read_text()
    code = text if page.suffix == ".py" else " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))
    return set(re.findall(r"[\w-]+", code))


def _command_line():
    for command, argument in all_arguments(whole_parser()):
        choices = [[str(choice)] for choice in argument.choices or ()]
        flags = [[flag, *rest] for flag in argument.option_strings for rest in [[], *choices]]
        for words in flags or choices:
            yield " ".join([command, *words]), [*command.split()[1:], *words]


def _settings():
    schema = Settings.model_json_schema()
    return _fields("setting", {"config": schema, **schema["$defs"]})


def _fields(kind, schemas):
    for name, schema in schemas.items():
        for field, details in schema.get("properties", {}).items():
            yield f"{kind} {name}.{field}", [field]
            for value in details.get("enum", ()):
                yield f"{kind} {name}.{field} = {value}", [field, value]


def _service():
    """All of the schema is documentation. It also holds the events, the lines of `--output jsonl`."""
    schema = json.loads((ROOT / "docs/openapi.json").read_text())
    yield from ((fact, []) for fact, _ in _fields("json", schema["components"]["schemas"]))
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield f"route {method} {path}", []
            yield from ((f"route {method} {path} {it['name']}", []) for it in route.get("parameters", ()))


def _python():
    public = {package: import_module(package).__all__ for package in PACKAGES} | FOR_PLUGINS
    for module, names in public.items():
        for name in names:
            label = f"python {module}.{name}"
            yield label, []
            for fact, words in _parts(label, getattr(import_module(module), name)):
                yield fact, [] if module == PROMISED_WHOLE else [name, *words]


def _parts(label, thing):
    if inspect.isfunction(thing):
        yield from _parameters(label, thing)
    elif inspect.isclass(thing):
        for name, member in _members(thing).items():
            yield f"{label}.{name}", [name]
            yield from ((fact, [name, *words]) for fact, words in _parts(f"{label}.{name}", member))


def _members(kind):
    members = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("agent_tui"):
            members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    return {name: member for name, member in members.items() if not name.startswith(("_", "model_"))}


def _parameters(label, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else position
        if parameter.name != "self":
            yield f"{label}({parameter.name}) {place}", [parameter.name]
        if parameter.default is not parameter.empty:
            yield f"{label}({parameter.name}) optional", [parameter.name]


if __name__ == "__main__":
    (RELEASED / f"{__version__}.txt").write_text("".join(f"{fact}\n" for fact in promised(facts())))
