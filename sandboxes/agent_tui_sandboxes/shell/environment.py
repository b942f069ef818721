"""The environment variables that commands get."""

import os
import shlex
from collections.abc import Mapping

from ..backends.profiles import SandboxProfile
from ..secrets.redaction import OWN_URLS, without_password

_OTHER_PROVIDER_KEYS = {
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_AD_TOKEN",
    "AZURE_OPENAI_AD_TOKEN",
    "VERTEXAI_CREDENTIALS",
}


def user_environment() -> dict[str, str]:
    """The user's variables without providers' keys and our store's password.

    Tokens for `gh` and such stay.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if not name.endswith("_API_KEY") and name not in _OTHER_PROVIDER_KEYS
        if name not in OWN_URLS or value == without_password(value)
    }


def locale_variables() -> dict[str, str]:
    chosen = {
        name: value
        for name, value in os.environ.items()
        if name in ("LANG", "LANGUAGE", "TZ") or name.startswith("LC_")
    }
    return {"LANG": "C.UTF-8"} | chosen


def profile_variables(profile: SandboxProfile) -> dict[str, str]:
    variables = {}
    for entry in profile.variables:
        name, has_value, value = entry.partition("=")
        if has_value or name in os.environ:
            variables[name] = value if has_value else os.environ[name]
    return variables


def exports(variables: Mapping[str, str]) -> str:
    """Shell text that sets these variables."""
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables.items())
