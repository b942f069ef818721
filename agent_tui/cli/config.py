"""`agent-tui config`: each setting, and where it came from."""

import argparse
import json

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent_tui.config import sources, trust
from agent_tui.config.loader import Config, format_value, load_config
from agent_tui.config.redaction import masked, masked_text
from agent_tui.util.text import visible

from .inputs import current_workspace
from .options import add_setting_flags, settings_of


def configure_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print an object of {value, source}")
    parser.add_argument("--untrust", action="store_true", help="stop trusting this repository's config")
    add_setting_flags(parser)


def run_config(arguments: argparse.Namespace) -> int:
    root = current_workspace().root
    if arguments.untrust:
        trust.withdraw(root)
    elif arguments.trust:
        trust.grant(root, load_config(root, {}).fingerprint)
    config = load_config(root, settings_of(arguments))
    if arguments.json:
        rows = {
            key: {"value": masked(to_jsonable_python(value)), "source": _source(config, key)}
            for key, value in config.settings
        }
        print(json.dumps(rows, indent=2))
    else:
        _print(config)
    return 0


def _source(config: Config, key: str) -> str:
    return ", ".join(config.origins.get(key, ["default"]))


def _print(config: Config) -> None:
    console = Console()
    table = Table(box=None, pad_edge=False)
    for heading in ("Setting", "Value", "From"):
        table.add_column(heading, overflow="fold")
    for key, value in config.settings:
        shown = format_value(masked(to_jsonable_python(value, exclude_none=True)))
        cells = (key, "-" if value is None else shown, _source(config, key))
        table.add_row(
            *(Text(visible(cell)) for cell in cells), style=None if key in config.origins else "dim"
        )
    if not console.is_terminal:
        console.width = 1000  # a path that is folded cannot be searched for
    console.print(table)
    print(visible(f"\nYour config: {sources.user_path()}\nThis repository's: {config.repository.path}"))
    if config.untrusted:
        print("\nLeft out of the repository's config until you run `agent-tui config --trust`:")
        print(visible("\n".join(f"  {masked_text(line)}" for line in config.untrusted)))
