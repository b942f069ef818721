"""How each agent is installed and started, and what it calls its tools."""

import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import platformdirs

PACKAGES = {"codex": ("@openai/codex", "0.177.3"), "pi": ("@mariozechner/pi-coding-agent", "0.73.1")}
CACHE = platformdirs.user_cache_path("agent-tui-peers")

TASK = "Run the commands."
KEY = "sk-scripted-provider"
WINDOW = 1_000_000  # so that no agent compacts

Call = tuple[str, dict[str, Any]]  # a tool's name and arguments


@dataclass(frozen=True)
class Wire:
    """A provider's format. Codex always speaks OpenAI's Responses format."""

    provider: str
    model: str
    path: str
    pi_api: str


WIRES = {
    "openai": Wire("openai", "gpt-4.1", "/v1", "openai-completions"),
    "anthropic": Wire("anthropic", "claude-sonnet-5-5", "", "anthropic-messages"),
}


def install() -> None:
    """Installs the peers, and gives agent-tui bytecode, as after an ordinary install."""
    for name, (package, version) in PACKAGES.items():
        manifest = CACHE / name / "node_modules" / package / "package.json"
        if not manifest.exists() or json.loads(manifest.read_text())["version"] != version:
            flags = ["--silent", "--ignore-scripts", "--prefix", str(CACHE / name)]
            subprocess.run(["npm", "install", *flags, f"{package}@{version}"], check=True)
    specs = [find_spec(f"agent_tui{part}") for part in ("", "_tools", "_sandboxes", "_sessions")]
    folders = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    # Its status is ignored: some libraries ship templates that are not valid Python.
    subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders, sysconfig.get_path("purelib")])


class Agent:
    """An agent with a home folder of its own, pointed at the scripted provider."""

    name: str

    def __init__(self, folder: Path, wire: Wire, url: str) -> None:
        self.home = folder / self.name
        self.home.mkdir()
        inherited = {name: os.environ[name] for name in ("PATH", "LANG", "DOCKER_HOST") if name in os.environ}
        self.environment = inherited | {"HOME": str(self.home), f"{wire.provider.upper()}_API_KEY": KEY}
        self.command = [self.program(), *self.configure(wire, url), TASK]

    def program(self) -> str:
        return str(CACHE / self.name.lower() / "node_modules" / ".bin" / self.name.lower())

    def configure(self, wire: Wire, url: str) -> list[str]:
        """Writes the agent's settings, and returns its flags."""
        raise NotImplementedError

    def shell(self, command: str) -> Call:
        raise NotImplementedError

    def search(self, pattern: str) -> Call:
        return "grep", {"pattern": pattern}

    def edit(self, path: str, old_line: str, new_line: str) -> Call:
        raise NotImplementedError

    def _write(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(parents=True)
        (self.home / name).write_text(text)


class AgentTui(Agent):
    """With Docker, checkpoints and the log."""

    name = "agent-tui"

    def program(self) -> str:
        return str(Path(sysconfig.get_path("scripts"), self.name))

    def configure(self, wire: Wire, url: str) -> list[str]:
        flags = (
            f"--batch --mode auto --sandbox docker --image host --max-steps 9999 --context-window {WINDOW}"
        )
        return [*flags.split(), "--model", f"{wire.provider}/{wire.model}", "--api-base", url + wire.path]

    def shell(self, command: str) -> Call:
        return "shell", {"command": command}

    def edit(self, path: str, old_line: str, new_line: str) -> Call:
        return "edit_file", {"path": path, "old_string": old_line, "new_string": new_line}


class Codex(Agent):
    """In its own sandbox. It searches and edits through its shell tool."""

    name = "Codex"

    def configure(self, wire: Wire, url: str) -> list[str]:
        self.environment["SCRIPTED_KEY"] = KEY
        settings = f"""
            model = "gpt-4.1"
            model_provider = "scripted"
            model_context_window = {WINDOW}
            # These would spend time on servers that cannot be reached from here.
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{ plugins = false, apps = false }}

            [model_providers.scripted]
            name = "scripted"
            base_url = "{url}/v1"
            env_key = "SCRIPTED_KEY"
            wire_api = "responses"
        """
        self._write(".codex/config.toml", settings)
        return ["exec", "--sandbox", "workspace-write"]

    def shell(self, command: str) -> Call:
        return "exec_command", {"cmd": command}

    def search(self, pattern: str) -> Call:
        return self.shell(f"rg -n '{pattern}' .")

    def edit(self, path: str, old_line: str, new_line: str) -> Call:
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old_line}\n+{new_line}\n*** End Patch"
        return self.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")


class Pi(Agent):
    """With no sandbox, since it has none."""

    name = "pi"

    def configure(self, wire: Wire, url: str) -> list[str]:
        models = [{"id": wire.model, "contextWindow": WINDOW}]
        provider = {"baseUrl": url + wire.path, "api": wire.pi_api, "apiKey": KEY, "models": models}
        self._write(".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
        tools = ["--tools", "read,bash,edit,write,grep"]
        return ["--offline", "--provider", "scripted", "--model", wire.model, *tools, "--print"]

    def shell(self, command: str) -> Call:
        return "bash", {"command": command}

    def edit(self, path: str, old_line: str, new_line: str) -> Call:
        return "edit", {"path": path, "edits": [{"oldText": old_line, "newText": new_line}]}


AGENTS = {kind.name.lower(): kind for kind in (AgentTui, Codex, Pi)}
