"""How each agent is installed and started. The peers run as they do by default, with no sandbox."""

import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import platformdirs

MINI_VERSION = "2.4.6"
PI_VERSION = "0.73.1"
CACHE = platformdirs.user_cache_path("agent-tui-peers")
OUR_PROGRAM = str(Path(sysconfig.get_path("scripts"), "agent-tui"))

TASK = "Run the commands."
KEY = "sk-scripted-provider"
WINDOW = 1_000_000  # so that no agent compacts


@dataclass(frozen=True)
class Wire:
    provider: str
    model: str
    path: str
    pi_api: str


WIRES = {
    "openai": Wire("openai", "gpt-4.1", "/v1", "openai-completions"),
    "anthropic": Wire("anthropic", "claude-sonnet-5-5", "", "anthropic-messages"),
}


@dataclass(frozen=True)
class Agent:
    name: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    tool: str = "bash"
    last_command: str | None = None


def install() -> None:
    """mini gets our Python and our litellm. Everyone gets bytecode, as after an ordinary install."""
    python = CACHE / "mini" / "bin" / "python"
    if not python.exists():
        _run("uv", "venv", "--quiet", "--python", sys.executable, CACHE / "mini")
    pins = [f"mini-swe-agent=={MINI_VERSION}", *(f"{it}=={version(it)}" for it in ("litellm", "openai"))]
    _run("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *pins)
    manifest = CACHE / "pi" / "node_modules" / "@mariozechner" / "pi-coding-agent" / "package.json"
    if not manifest.exists() or json.loads(manifest.read_text())["version"] != PI_VERSION:
        package = f"@mariozechner/pi-coding-agent@{PI_VERSION}"
        _run("npm", "install", "--silent", "--ignore-scripts", "--prefix", CACHE / "pi", package)
    specs = [find_spec(f"agent_tui{part}") for part in ("", "_tools", "_sandboxes", "_sessions")]
    folders = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    # Its status is ignored: some libraries ship templates that are not valid Python.
    subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders, sysconfig.get_path("purelib")])


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def environment(home: Path, wire: Wire) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in ("PATH", "LANG", "DOCKER_HOST") if name in os.environ}
    return inherited | {"HOME": str(home), f"{wire.provider.upper()}_API_KEY": KEY}


def ours(wire: Wire, url: str, is_warm: bool = False) -> Agent:
    flags = f"--batch --mode auto --sandbox docker --image host --max-steps 100000 --context-window {WINDOW}"
    model = ["--model", f"{wire.provider}/{wire.model}", "--api-base", url + wire.path]
    variables = {} if is_warm else {"AGENT_TUI_KEEP_WARM": "0"}
    name = "ours, warm" if is_warm else "ours"
    return Agent(name, [OUR_PROGRAM, *flags.split(), *model, TASK], variables, tool="shell")


def mini(wire: Wire, url: str) -> Agent:
    flags = ["--yolo", "--exit-immediately", "--cost-limit", "0", "--model", f"{wire.provider}/{wire.model}"]
    variables = {
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_OFFLINE_MODE": "true",  # or it would spend time on downloads that cannot succeed here
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        f"{wire.provider.upper()}_API_BASE": url + wire.path,
    }
    command = [str(CACHE / "mini" / "bin" / "mini"), *flags, "--task", TASK]
    return Agent("mini", command, variables, last_command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")


def pi(wire: Wire, url: str, home: Path) -> Agent:
    models = [{"id": wire.model, "contextWindow": WINDOW}]
    provider = {"baseUrl": url + wire.path, "api": wire.pi_api, "apiKey": KEY, "models": models}
    file = home / ".pi" / "agent" / "models.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"providers": {"scripted": provider}}))
    program = str(CACHE / "pi" / "node_modules" / ".bin" / "pi")
    flags = ["--offline", "--provider", "scripted", "--model", wire.model]
    return Agent("pi", [program, *flags, "--print", TASK])
