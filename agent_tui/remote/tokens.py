"""Services' tokens in the system keyring. Each is kept under its address, and goes to no other."""

import logging

from agent_tui.errors import UsageError
from agent_tui.models.keys import SERVICE

VARIABLE = "AGENT_TUI_TOKEN"


def stored_token(url: str) -> str | None:
    """A keyring that is locked or absent holds nothing."""
    import keyring

    try:
        return keyring.get_password(SERVICE, url)
    except Exception as error:  # each backend has errors of its own
        logging.getLogger(__name__).info("The keyring cannot be read: %s", error)
        return None


def save_token(url: str, token: str) -> bool:
    """Whether there was a keyring to keep it in."""
    import keyring

    try:
        keyring.set_password(SERVICE, url, token)
    except Exception as error:
        logging.getLogger(__name__).info("The keyring cannot be written: %s", error)
    return stored_token(url) == token


def remove_token(url: str) -> None:
    import keyring

    if stored_token(url) is None:
        raise UsageError(f"No token for {url} is in the keyring.")
    try:
        keyring.delete_password(SERVICE, url)
    except Exception as error:
        raise UsageError("The keyring did not remove the token. Unlock it and try again.") from error
