"""`agent-tui login`: keeps, replaces, lists and removes provider keys in the system keyring."""

import argparse
import getpass
import os
import re
import sys

from agent_tui.errors import UsageError
from agent_tui.models import keys
from agent_tui.models.providers import LOCAL_SERVERS, PROVIDERS, key_variable

_NAMES = [provider.name for provider in PROVIDERS]


def configure_login(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The key is asked for without echo, or read from standard input."
    parser.add_argument(
        "provider",
        nargs="?",
        help=f"{', '.join([*_NAMES, *LOCAL_SERVERS])}, or any key's variable, such as TOGETHERAI_API_KEY",
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--list", action="store_true", help="show which keys there are, and where")
    action.add_argument("--remove", action="store_true", help="remove the provider's stored key")


def run_login(arguments: argparse.Namespace) -> int:
    if arguments.list:
        _list_keys()
        return 0
    variable = _variable(arguments.provider or _ask_provider())
    if arguments.remove:
        keys.remove_key(variable)
        print(f"Removed {variable} from the system keyring.")
        return 0
    verb = "Replaced" if variable in keys.stored_names() else "Saved"
    keys.save_key(variable, _ask_key(variable))
    print(f"{verb} {variable} in the system keyring.")
    if os.environ.get(variable):
        print(f"{variable} is also set in this shell, and that comes first. Run `unset {variable}`.")
    return 0


def _list_keys() -> None:
    stored = keys.stored_keys()
    listed = keys.stored_names()
    for variable in dict.fromkeys([*(provider.key_variable for provider in PROVIDERS), *listed]):
        if os.environ.get(variable):
            place = "environment, over the keyring's" if variable in stored else "environment"
        elif variable in listed:
            place = "keyring" if variable in stored else "keyring, but it cannot be read: is it locked?"
        else:
            place = "not set"
        print(f"{variable:<26}{place}")


def _variable(name: str) -> str:
    if variable := key_variable(f"{name.lower()}/"):
        return variable
    if re.fullmatch(r"[A-Z][A-Z0-9_]*_(KEY|TOKEN)", name):
        return name
    # The name is not repeated, in case it is a key that was pasted in the wrong place.
    raise UsageError(
        f"Unknown provider. Give one of {', '.join(_NAMES)}, or a variable such as ACME_API_KEY."
    )


def _ask_provider() -> str:
    if not sys.stdin.isatty():
        raise UsageError(f"Name the provider, as in `agent-tui login {_NAMES[0]}`.")
    for number, provider in enumerate(PROVIDERS, 1):
        print(f"{number:>3}  {provider.title}")
    try:
        answer = input("Provider: ").strip()
    except EOFError:
        raise KeyboardInterrupt from None
    return {str(number): name for number, name in enumerate(_NAMES, 1)}.get(answer, answer)


def _ask_key(variable: str) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.buffer.read(2 * keys.MAX_KEY_LENGTH).decode("utf-8-sig", "replace")
    try:
        return getpass.getpass(f"{variable} (hidden): ")
    except EOFError:
        raise KeyboardInterrupt from None
