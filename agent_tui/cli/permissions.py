"""`agent-tui permissions`: the rules that "always" answers have granted."""

import argparse
import json
from contextlib import closing

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.util.text import visible
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.rules.grants import Grants
from agent_tui_sessions.events import Revoked
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.state import State
from agent_tui_sessions.store import SessionInfo, Store

from .inputs import current_project


def configure_permissions(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", session=None, json=False)
    actions = parser.add_subparsers(dest="action")
    listing = actions.add_parser("list", help="show what was granted for this project and a session of it")
    listing.add_argument("--json", action="store_true", help="print an array of objects with scope and rule")
    revoke = actions.add_parser("revoke", help="take a grant back")
    which = revoke.add_mutually_exclusive_group(required=True)
    which.add_argument("rule", nargs="?", help="as `list` shows it, in quotes")
    which.add_argument("--all", action="store_true", help="every grant that `list` shows")
    for action in (listing, revoke):
        action.add_argument("--session", metavar="ID", help="the session (default: this project's newest)")


def run_permissions(arguments: argparse.Namespace) -> int:
    with closing(chosen_store()) as store:
        project, session = _choose(store, arguments.session)
        grants = Grants(paths.project_folder(project))
        granted = [("project", rule) for rule in grants.list()]
        if session:
            granted += [("session", rule) for rule in State(store.events(session.id)).grants]
        if arguments.action != "revoke":
            _show(granted, as_json=arguments.json)
            return 0
        chosen = [(scope, rule) for scope, rule in granted if arguments.all or rule == arguments.rule.strip()]
        if not chosen and not arguments.all:
            raise UsageError(
                f"{arguments.rule!r} has not been granted. `agent-tui permissions list` shows what has; "
                "`agent-tui config` shows the rules that come from settings."
            )
        for scope, rule in chosen:
            if session and scope == "session":
                with closing(Journal(store, session)) as journal:
                    journal.append(Revoked(rule=rule))
            else:
                grants.remove(rule)
            print(f"Revoked {visible(rule)} for the {scope}.")
    return 0


def _choose(store: Store, prefix: str | None) -> tuple[str, SessionInfo | None]:
    if prefix is not None:
        session = store.find(prefix)
        return session.project, session
    project = current_project(store)
    return project, next(iter(store.sessions(project, limit=1)), None)


def _show(granted: list[tuple[str, str]], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([{"scope": scope, "rule": rule} for scope, rule in granted]))
    elif granted:
        print("\n".join(f"{scope}  {visible(rule)}" for scope, rule in granted))
    else:
        print('No "always" answer is in force here.')
