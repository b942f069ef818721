"""Says which runs may share a model process: those for which it would behave exactly alike."""

import hashlib
import os
import re
import resource
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder

import agent_tui
import agent_tui_sessions
from agent_tui_sandboxes.network.certificates import SYSTEM_BUNDLES

# These differ between terminals and folders. A shared process is started without them, so it cannot depend
# on one. Every other variable counts, whether or not litellm is known to read it.
_HARMLESS = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS[0-4]|COLUMNS|LINES|TERM|COLORTERM|COLORFGBG|NO_COLOR|FORCE_COLOR|LS_?COLORS"
    r"|WINDOWID|STY|WINDOW|TMUX|TMUX_PANE|SSH_(TTY|CLIENT|CONNECTION)|WSL_INTEROP|VTE_VERSION"
    r"|XDG_SESSION_ID|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|DESKTOP_STARTUP_ID"
    r"|(TERM|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME_TERMINAL|WT|ZELLIJ|VSCODE|STARSHIP|ATUIN)_\w+"
    r"|AGENT_TUI_(?!HOME$)\w+"
)
_NAMES_A_FILE = re.compile(r"CERT|_CA_|SSL_VERIFY|CREDENTIALS|CONFIG_FILE|TOKEN_FILE|NETRC")
_CREDENTIAL_FILES = (
    ".aws/credentials",
    ".aws/config",
    ".config/gcloud/application_default_credentials.json",
    ".netrc",
)


def essential(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _HARMLESS.fullmatch(name)}


def identity(environment: Mapping[str, str], *more: object) -> str:
    variables = essential(environment)
    files = [value for name, value in sorted(variables.items()) if _NAMES_A_FILE.search(name)]
    files += [os.path.join(variables.get("HOME", "/"), name) for name in _CREDENTIAL_FILES]
    facts = (
        (agent_tui.__version__, sys.version, sys.executable),
        [(path, version_of(path)) for path in (*_installed_files(), *files, *SYSTEM_BUNDLES)],
        sorted(variables.items()),
        # Elsewhere, the same address may be another server, and the same path another file.
        (os.uname().nodename, os.getgid(), sorted(os.getgroups()), namespaces("self")),
        resource.getrlimit(resource.RLIMIT_NOFILE),  # a service raises it, to hold many requests open
        more,
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]


def namespaces(process: int | str) -> list[str]:
    """Empty where they cannot be read, as on macOS."""
    try:
        return [os.readlink(f"/proc/{process}/ns/{kind}") for kind in ("mnt", "net", "pid", "user")]
    except OSError:
        return []


def version_of(path: str | os.PathLike[str]) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def _installed_files() -> Iterator[str]:
    """Our code that the process loads, litellm, and the folder that any install beside it changes."""
    models = os.path.dirname(__file__)
    for folder in (*agent_tui.__path__, *agent_tui_sessions.__path__, models, os.path.join(models, "worker")):
        yield from (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(".py"))
    spec = PathFinder.find_spec("litellm")
    if spec and spec.origin:
        yield spec.origin
        yield os.path.dirname(os.path.dirname(spec.origin))
