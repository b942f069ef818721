"""What the operator is told before the service starts."""

import ipaddress
import ssl
from pathlib import Path

from agent_tui.config import paths
from agent_tui.config.settings import Settings
from agent_tui.errors import UsageError
from agent_tui.wiring.tool_environment import sandbox_profile, why_sandbox_is_required
from agent_tui_sandboxes.backends.factory import hints_if_no_sandbox
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.git import results
from agent_tui_sandboxes.git.clones import holds_password
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.workspace import Workspace

from .auth import Issuer
from .config import Repository, ServerConfig, Tls
from .operator_rules import Rules


def check_start(config: ServerConfig) -> None:
    """Finds now what would otherwise fail a client's request."""
    for name, repository in config.repositories.items():
        _check_source(name, repository)
        settings = Rules.load(config, repository).settings
        _check_folders(settings)
        if holds_password(settings.api_base or ""):
            raise UsageError(
                "`api_base` holds a password, and clients see it in the log. Use the provider's key."
            )
    if config.jwt:
        Issuer(config.jwt)
    if config.tls:
        _check_tls(config.tls)


def summary(config: ServerConfig) -> list[str]:
    lines = []
    for name, repository in config.repositories.items():
        settings = Rules.load(config, repository).settings
        facts = [
            repository.source,
            settings.model,
            f"{settings.mode} mode",
            settings.sandbox or "docker or bwrap",
        ]
        lines.append(f"{name}: {', '.join(filter(None, facts))}")
    return lines


def warnings(config: ServerConfig) -> list[str]:
    found = []
    if not (config.tls or _is_loopback(config.host)):
        found.append("Tokens will cross the network unencrypted. Add [tls], or a proxy that ends TLS.")
    for name, repository in config.repositories.items():
        settings = Rules.load(config, repository).settings
        if settings.sandbox == "local":
            found.append(f"{name} has no sandbox: whoever has a token can run commands on this machine.")
        elif ways_out := _ways_out(settings):
            found.append(f"Every user's runs in {name} can also use {', '.join(ways_out)}.")
    return found + _missing_sandbox(config)


def _missing_sandbox(config: ServerConfig) -> list[str]:
    every = [Rules.load(config, repository).settings for repository in config.repositories.values()]
    unnamed = [it for it in every if not (it.sandbox or it.broker)]  # with a broker, workers do the runs
    hints = (
        hints_if_no_sandbox(Workspace(paths.worktrees_folder(), paths.worktrees_folder()))
        if unnamed
        else None
    )
    if not hints:
        return []
    reason = next(filter(None, map(why_sandbox_is_required, unnamed)), None)
    effect = (
        f"{reason} needs one, so its runs will fail"
        if reason
        else "Runs can read and edit files, but a command runs only under a host(...) rule: "
        "clients cannot approve one"
    )
    return [f"No sandbox was found. {effect}. To get one:\n{hints}"]


def _ways_out(settings: Settings) -> list[str]:
    """The operator may have set these up in config.toml for their own sessions alone."""
    variables = sandbox_profile(settings).variables
    return [
        *(f"the rule {rule}" for rule in settings.allow if Rule.parse(rule).kind == "host"),
        *(f"the folder {folder}" for folder in _added_folders(settings)),
        *(f"the variable {entry}" for entry in variables if "=" not in entry),
        *(f"the MCP server {name}" for name in settings.mcp_servers),
        *(f"the database {name}" for name in settings.databases),
    ]


def _added_folders(settings: Settings) -> list[str]:
    return [*settings.add_dir, *sandbox_profile(settings).mounts]


def _check_folders(settings: Settings) -> None:
    worktrees = paths.worktrees_folder()
    for entry in _added_folders(settings):
        folder = Path(entry.removesuffix(":rw").removesuffix(":ro")).expanduser()
        if folder.is_absolute() and worktrees.is_relative_to(folder.resolve()):
            raise UsageError(f"{entry} holds {worktrees}, with all users' files. Give runs a smaller folder.")


def _check_source(name: str, repository: Repository) -> None:
    if holds_password(repository.source):
        raise UsageError(f"The URL of {name} holds a password. Use a credential helper or an SSH key.")
    if repository.is_remote:
        return
    try:
        results.resolve(Path(repository.source), "HEAD")
    except (SandboxError, OSError) as error:
        raise UsageError(
            f"{repository.source} is not the top of a git repository with a commit, so it cannot be served. "
            "Name one with --repository, or in server.toml."
        ) from error


def _check_tls(tls: Tls) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        raise UsageError(
            f"{tls.certificate} and {tls.key} must be a certificate and its unencrypted key, as PEM: {error}"
        ) from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
