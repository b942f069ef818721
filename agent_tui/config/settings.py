"""Every setting, with its type and default."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from agent_tui.models.catalog import Price
from agent_tui.models.protocol import Effort
from agent_tui.models.routing import Route
from agent_tui_sandboxes.backends.profiles import SandboxProfile
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.util.entry_points import SandboxNames
from agent_tui_sessions.records import Mode

from .sections import Database, Hook, McpServer, Web

MODES: tuple[Mode, ...] = ("plan", "ask", "edit", "auto")  # strictest first
BATCH_STEPS = 500
Role = Literal["main", "fast", "judge"]
Category = Literal["lookup", "edit", "research", "analysis", "generation"]
_MEANINGS: dict[Mode, str] = {
    "plan": "read-only: it looks and plans, and changes nothing",
    "ask": "asks before edits and commands",
    "edit": "edits freely, and asks before commands",
    "auto": "asks only for what leaves the sandbox",
}
_EXCEPTIONS = {
    ("auto", "local"): "runs commands unasked, with no sandbox",
    ("auto", "none"): "edits freely; with no sandbox, commands still ask",
}


def _checked_rule(text: str) -> str:
    Rule.parse(text)
    return text


def _checked_sandbox(name: str) -> str:
    if name not in SandboxNames():
        raise ValueError(f"it should be one of {', '.join(SandboxNames())}")
    return name


def _checked_url(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return text


Rules = list[Annotated[str, AfterValidator(_checked_rule)]]
Name = Annotated[str, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    usd: Positive
    action: Literal["warn", "block"] = "block"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    profile: Name = "default"

    model: Name | None = None
    api_base: Annotated[str, AfterValidator(_checked_url)] | None = None
    context_window: Annotated[int, Field(ge=2000)] | None = None
    effort: Effort | None = None
    tool_calls: Literal["auto", "native", "text"] = "auto"
    small_model: bool | None = None
    models: dict[Role, Name] = Field(default_factory=dict)
    fallback_models: list[Name] = Field(default_factory=list)
    routes: dict[Category, Route] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)

    policy: Literal["strict", "ci"] | None = None
    mode: Mode = "ask"
    allow: Rules = Field(default_factory=list)
    ask: Rules = Field(default_factory=list)
    deny: Rules = Field(default_factory=list)

    sandbox: Annotated[str, AfterValidator(_checked_sandbox)] | None = None
    image: Name | None = None
    sandbox_profile: Name = "standard"
    sandbox_profiles: dict[str, SandboxProfile] = Field(default_factory=dict)
    add_dir: list[Name] = Field(default_factory=list)
    publish: list[Annotated[int, Field(ge=1, le=65535)]] = Field(default_factory=list)

    max_cost: Positive | None = None
    max_steps: Annotated[int, Field(gt=0)] | None = None
    max_time: Positive | None = None
    daily_budget: Budget | None = None
    monthly_budget: Budget | None = None
    budget_alert: Name | None = None

    check: Name | None = None
    check_retries: Annotated[int, Field(ge=0)] = 3
    lint: Name | dict[str, Name] | None = None
    repo_map_tokens: Annotated[int, Field(ge=0)] = 600
    embedder: Name = "local"
    recall: Annotated[int, Field(ge=0, le=20)] = 3
    scrub_personal_data: bool = False

    hooks: list[Hook] = Field(default_factory=list)
    mcp_servers: dict[str, McpServer] = Field(default_factory=dict)
    web: Web = Field(default_factory=Web)
    databases: dict[str, Database] = Field(default_factory=dict)

    store: Name = "sqlite"
    broker: Name | None = None

    on_ask: Literal["pause", "deny"] = "pause"
    output: Literal["text", "json", "jsonl"] = "text"
    debug: bool = False

    theme: Name = "dark"
    mouse: bool = True
    notify: Literal["bell", "desktop", "off"] = "bell"
    keys: dict[str, str] = Field(default_factory=dict)


def meaning(mode: Mode, sandbox: str) -> str:
    """`sandbox` is the kind of the session's sandbox."""
    return _EXCEPTIONS.get((mode, sandbox), _MEANINGS[mode])
