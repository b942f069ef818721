"""`agent-tui serve`: the service, and its keys."""

import argparse
import json
import re
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_tui.errors import UsageError
from agent_tui.util.extras import require
from agent_tui.util.text import one_line, visible

from .options import add_setting_flags, settings_of

if TYPE_CHECKING:
    from agent_tui.server.auth import Key, Keys
    from agent_tui.server.config import ServerConfig

DAY = 86_400


def configure_serve(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.epilog = "With no server.toml and no --repository, it serves the repository that you are in."
    _add_config_flag(parser, default=None)
    parser.add_argument("--host", metavar="ADDRESS", help="where to listen (127.0.0.1)")
    parser.add_argument("--port", type=int, help="8420; 0 picks a free one")
    parser.add_argument("--slots", type=int, metavar="N", help="how many runs work at once (8)")
    parser.add_argument("--repository", action="append", metavar="SOURCE", help="a folder or git URL to list")
    add_setting_flags(parser)

    actions = parser.add_subparsers(dest="action")
    check = actions.add_parser("check", help="read the config and say what would be served")
    _add_config_flag(check, default=argparse.SUPPRESS)
    actions.add_parser("schema", help="print the OpenAPI schema")
    keys = actions.add_parser("keys", help="create, list or revoke API keys")
    keys.set_defaults(verb="list", json=False)
    verbs = keys.add_subparsers(dest="verb")
    create = verbs.add_parser("create", help="print a new key, once")
    create.add_argument("user", metavar="USER", help="whose runs and budget it reaches")
    create.add_argument("--note", default="", metavar="TEXT", help="what it is for")
    create.add_argument("--days", type=float, metavar="N", help="let it expire")
    listing = verbs.add_parser("list", help="show each key's id, user and status")
    for verb in (create, listing):
        verb.add_argument("--json", action="store_true", help="print JSON")
    revoke = verbs.add_parser("revoke", help="end a key, and the streams that it has open")
    revoke.add_argument("id", metavar="ID", help="as `list` shows it")


def _add_config_flag(parser: argparse.ArgumentParser, default: object) -> None:
    help = "the operator's file (server.toml, beside config.toml)"
    parser.add_argument("--config", type=Path, default=default, metavar="FILE", help=help)


def run_serve(arguments: argparse.Namespace) -> int:
    require("server", "fastapi", "uvicorn", "jwt", "prometheus_client", "websockets")
    if arguments.action == "keys":
        _manage_keys(arguments)
    elif arguments.action == "schema":
        from agent_tui.server.app import schema_text

        sys.stdout.write(schema_text())
    elif arguments.action == "check":
        _describe(_checked_config(arguments))
    else:
        _serve(_checked_config(arguments))
    return 0


def _serve(config: "ServerConfig") -> None:
    import asyncio

    from agent_tui.server.config import FIRST_USER
    from agent_tui.server.main import serve_until_signalled
    from agent_tui.util import logs

    from .stop import registered

    def announce(url: str, keys: "Keys") -> None:
        _describe(config)
        if not config.jwt and not keys.all():
            _, token = keys.create(FIRST_USER, "made at the first start")
            print(f"Your key, which is shown only now:\n\n    {token}\n")
            print("`agent-tui serve keys create USER` makes more.")
        print(f"Listening on {url}", flush=True)

    with registered(is_host=True):
        logs.start(debug=bool(config.settings.get("debug")))
        asyncio.run(serve_until_signalled(config, announce))


def _checked_config(arguments: argparse.Namespace) -> "ServerConfig":
    from agent_tui.config import sources
    from agent_tui.server import config as server_config
    from agent_tui.server.main import check_start
    from agent_tui.server.operator_rules import merge_settings

    if arguments.trust:
        raise UsageError("To trust a repository's config, run `agent-tui` in it once and trust it there.")
    path = arguments.config or server_config.default_path()
    has_file = bool(arguments.config) or path.exists()
    values = server_config.read(path).model_dump(exclude_unset=True) if has_file else {}
    flags = settings_of(arguments)
    sources.read_flags(flags)
    given = vars(arguments)
    values |= {key: given[key] for key in ("host", "port", "slots") if given[key] is not None}
    values["settings"] = merge_settings(values.get("settings", {}), flags)
    listed = values.setdefault("repositories", {})
    for source in arguments.repository or ([] if has_file else ["."]):
        _add_repository(listed, source)
    if not listed:
        raise UsageError(f'{path} lists no repository. Add [repositories.NAME] with source = "FOLDER".')
    config = server_config.checked("the command line", values)
    check_start(config)
    return config


def _add_repository(listed: dict[str, Any], source: str) -> None:
    from agent_tui_sandboxes.git.clones import is_url
    from agent_tui_sandboxes.workspace import Workspace

    if not is_url(source):
        folder = Path(source).expanduser().resolve()
        source = str(Workspace.around(folder).root if folder.is_dir() else folder)
    last = re.split("[/:]", source.rstrip("/"))[-1].removesuffix(".git")
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", last).strip("._-")[:64] or "repository"
    if listed.setdefault(name, {"source": source})["source"] != source:
        raise UsageError(f"Two repositories would be called {name}. Name them in server.toml.")


def _describe(config: "ServerConfig") -> None:
    from agent_tui.server.main import summary, warnings

    for line in summary(config):
        print(visible(line))
    for warning in warnings(config):
        print(f"agent-tui: {visible(warning)}", file=sys.stderr)


def _manage_keys(arguments: argparse.Namespace) -> None:
    from agent_tui.server.auth import Keys
    from agent_tui.wiring.stores import chosen_store

    with closing(chosen_store()) as store:
        keys = Keys(store)
        if arguments.verb == "create":
            _create_key(keys, arguments)
        elif arguments.verb == "revoke":
            key = keys.revoke(arguments.id)
            print(f"Revoked the key {key.id} of {key.user}.")
        elif arguments.json:
            print(json.dumps([_fields(key) for key in keys.all()], indent=2))
        else:
            _print_keys(keys.all())


def _create_key(keys: "Keys", arguments: argparse.Namespace) -> None:
    if arguments.days is not None and not 0 < arguments.days <= 36_500:
        raise UsageError("--days must be above 0 and at most 36500. Leave it out for a key that lasts.")
    expires = arguments.days and time.time() + arguments.days * DAY
    key, token = keys.create(arguments.user, one_line(arguments.note), expires)
    print(json.dumps(_fields(key) | {"token": token}, indent=2) if arguments.json else token)
    print(f"This is the key {key.id} of {key.user}. It cannot be shown again.", file=sys.stderr)


def _fields(key: "Key") -> dict[str, Any]:
    return vars(key) | {"status": key.status}


def _print_keys(keys: list["Key"]) -> None:
    if not keys:
        print("There is no key. `agent-tui serve keys create USER` makes one.")
        return
    rows = [("ID", "USER", "STATUS", "CREATED", "EXPIRES", "NOTE")]
    rows += [(key.id, key.user, key.status, _day(key.created), _day(key.expires), key.note) for key in keys]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _day(at: float | None) -> str:
    return "never" if at is None else time.strftime("%Y-%m-%d", time.localtime(at))
