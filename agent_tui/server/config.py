"""Reads and checks the operator's server.toml."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from agent_tui.config import paths, sources
from agent_tui.errors import UsageError
from agent_tui.util.text import decode
from agent_tui_sandboxes.git.clones import is_url
from agent_tui_sandboxes.util.toml import parse_toml

VERSION = 1
FIRST_USER = "operator"  # of the key that is made at the first start
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
_NOT_OF_A_RUN = ("store", "broker")

Count = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1)]
Algorithm = Literal[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384",
    "ES512", "EdDSA",
]  # fmt: skip


def _checked_origin(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", text):
        raise ValueError("it should be a scheme and a host, such as https://tools.example.org")
    return text.lower().rstrip("/")


def _checked_host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):
        raise ValueError("it should be a name alone, such as agents.example.org")
    return text.lower()


def _checked_name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError("a name has up to 64 letters, digits, dots, dashes and underscores")
    return text


class Table(BaseModel):
    """A table of the file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Budget(Table):
    """How much a user may spend in any period of `days`."""

    usd: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    days: Amount = 30


class Limits(Table):
    """`[limits]`, or one user's overrides of it."""

    requests_per_minute: Count = 1200
    active_runs: Count = 10
    streams: Count = 50
    budget: Budget | None = None


class Repository(Table):
    """A repository in which clients may start runs."""

    source: Text  # a folder, or a git URL
    description: str = ""
    bases: list[Text] = []
    users: list[Text] | None = None
    settings: dict[str, Any] = {}

    @property
    def is_remote(self) -> bool:
        return is_url(self.source)


class Jwt(Table):
    """`[jwt]`: the issuer whose tokens are accepted."""

    issuer: Text
    audience: Text
    algorithms: Annotated[list[Algorithm], Field(min_length=1)]
    user_claim: Text = "sub"
    secret_variable: Text | None = None
    public_key: Text | None = None
    jwks_url: Text | None = None

    @model_validator(mode="after")
    def _has_one_fitting_key(self) -> Self:
        if len(list(filter(None, [self.secret_variable, self.public_key, self.jwks_url]))) != 1:
            raise ValueError("give exactly one of secret_variable, public_key and jwks_url")
        if any(name.startswith("HS") != bool(self.secret_variable) for name in self.algorithms):
            raise ValueError("the HS algorithms go with secret_variable, and the others with a public key")
        if self.jwks_url and not re.match(r"https://|http://(localhost|127\.0\.0\.1)[:/]", self.jwks_url):
            raise ValueError("jwks_url must start with https://")
        return self


class Tls(Table):
    """`[tls]`: the paths of a certificate and its key."""

    certificate: Text
    key: Text


class ServerConfig(Table):
    """The whole file."""

    version: Literal[1] = 1
    host: Text = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8420
    host_names: list[Annotated[str, AfterValidator(_checked_host)]] = []
    origins: list[Annotated[str, AfterValidator(_checked_origin)]] = []
    slots: Count = 8
    drain_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 25
    models: list[Text] = []
    approvable: list[Text] = []
    metrics_users: list[Text] = [FIRST_USER]
    settings: dict[str, Any] = {}
    limits: Limits = Limits()
    users: dict[str, Limits] = {}
    repositories: dict[Annotated[str, AfterValidator(_checked_name)], Repository] = {}
    jwt: Jwt | None = None
    tls: Tls | None = None

    def limits_of(self, user: str) -> Limits:
        own = self.users.get(user, Limits())
        return self.limits.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})

    def repositories_of(self, user: str) -> dict[str, Repository]:
        return {name: it for name, it in self.repositories.items() if it.users is None or user in it.users}


def default_path() -> Path:
    return paths.config_folder() / "server.toml"


def read(path: Path) -> ServerConfig:
    """Reads and validates the file. Relative paths in it start from its folder."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Check the path, or leave out --config.")
    try:
        values = parse_toml(decode(sources.read_content(path)))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    if values.get("version") != VERSION:
        raise UsageError(_version_problem(path, values.get("version")))
    return _with_absolute_paths(checked(str(path), values), path.absolute().parent)


def checked(source: str, values: dict[str, Any]) -> ServerConfig:
    try:
        config = ServerConfig.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n".join(f"{source}: {_explain(item)}" for item in error.errors())) from error
    _check_settings(f"{source} [settings]", config.settings)
    for name, repository in config.repositories.items():
        _check_settings(f"{source} [repositories.{name}.settings]", repository.settings)
    return config


def _version_problem(path: Path, version: object) -> str:
    if isinstance(version, int) and version > VERSION:
        return f"{path} has version {version}, and this agent-tui reads version {VERSION}. Upgrade agent-tui."
    return f"{path} must begin with the line: version = {VERSION}"


def _check_settings(source: str, settings: dict[str, Any]) -> None:
    for key in _NOT_OF_A_RUN:
        if key in settings:
            raise UsageError(f"{source}: `{key}` cannot be set here. Set it in {sources.user_path()}.")
    sources.checked(source, settings)


def _with_absolute_paths(config: ServerConfig, folder: Path) -> ServerConfig:
    def place(name: str) -> str:
        return str((folder / Path(name).expanduser()).resolve())

    repositories = {
        name: it if it.is_remote else it.model_copy(update={"source": place(it.source)})
        for name, it in config.repositories.items()
    }
    jwt, tls = config.jwt, config.tls
    if jwt and jwt.public_key:
        jwt = jwt.model_copy(update={"public_key": place(jwt.public_key)})
    if tls:
        tls = Tls(certificate=place(tls.certificate), key=place(tls.key))
    return config.model_copy(update={"repositories": repositories, "jwt": jwt, "tls": tls})


def _explain(error: ErrorDetails) -> str:
    parts = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    key = ".".join(parts)
    if error["type"] == "extra_forbidden":
        return f"`{key}` is not a key of this file. {_hint(parts)}"
    if error["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if error["type"] in ("model_type", "dict_type"):
        return f"`{key}` must be a table. Write [{key}] on a line of its own, and its keys below."
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"`{key}` is wrong: {reason}."


def _hint(parts: list[str]) -> str:
    from agent_tui.config.settings import Settings

    last = parts[-1]
    if len(parts) > 1 and last in ServerConfig.model_fields:
        return f"Move `{last}` above the first [table] line."
    if last in Settings.model_fields:
        return f"Settings of runs, such as `{last}`, go under [settings]."
    known = {name for table in Table.__subclasses__() for name in table.model_fields} - {last}
    near = difflib.get_close_matches(last.lower().replace("-", "_"), known, n=1)
    return f"Did you mean `{near[0]}`?" if near else "Remove it."
