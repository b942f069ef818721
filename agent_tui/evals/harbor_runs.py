"""How the agent runs in a container of Harbor's, and what it reports. It needs only the standard library."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent_tui.models.providers import key_variable, split

INSTALLED = "/installed-agent"
PROGRAM = f"{INSTALLED}/venv/bin/agent-tui"
INSTRUCTION = f"{INSTALLED}/instruction.md"
EVENTS = "agent-tui.jsonl"
_PROGRESS = "agent-tui.log"
_TOKENS = {
    "n_input_tokens": "input_tokens",
    "n_cache_tokens": "cached_tokens",
    "n_output_tokens": "output_tokens",
}


def install_command(wheel: str) -> str:
    """Everything goes into one folder, so the task's own Python and PATH stay as they were."""
    return (
        f'export PATH="$PATH:{INSTALLED}/uv" UV_PYTHON_INSTALL_DIR={INSTALLED}/python UV_NO_CACHE=1 && '
        "{ command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | "
        f"UV_UNMANAGED_INSTALL={INSTALLED}/uv sh; }} && "
        f"cd {INSTALLED} && uv venv --quiet --python 3.12 venv && "
        f"uv pip install --quiet --python venv/bin/python {shlex.quote(wheel)} && chmod -R a+rX {INSTALLED}"
    )


def run_command(model: str, logs: str, flags: Mapping[str, object]) -> str:
    """The container is the sandbox. A run that ends at a limit is for the task's tests to judge."""
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    fixed = ["--batch", "--sandbox=local", "--mode=auto", "--on-ask=deny", "--allow=net(*)", "--output=jsonl"]
    events, progress = (shlex.quote(f"{logs}/{name}") for name in (EVENTS, _PROGRESS))
    return (
        "AGENT_TUI_HOME=$(mktemp -d) AGENT_TUI_KEEP_WARM=0 "
        f"{shlex.join([PROGRAM, *fixed, f'--model={model}', *given])} <{INSTRUCTION} >{events} 2>{progress}; "
        f'code=$?; [ "$code" = 4 ] && exit 0; tail -n 5 {progress} >&2; exit "$code"'
    )


def provider_variables(model: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The key and endpoint of this model's provider, and of no other."""
    provider = split(model)[0]
    prefix = "AWS_" if provider == "bedrock" else f"{provider.upper()}_"
    key = key_variable(model)
    return {
        name: value
        for name, value in environment.items()
        if name == key or (provider and name.startswith(prefix))
    }


def context_of(events: str) -> dict[str, Any]:
    """Fields of Harbor's AgentContext, added up from events: a run that timed out has no result."""
    charges: list[Any] = []
    result: dict[str, Any] = {}
    for line in events.splitlines():
        with suppress(ValueError):
            event = json.loads(line)
            result = event if event["type"] == "result" else result
            charges += filter(None, [event.get("event", event).get("charge")])
    costs = [charge["cost_usd"] for charge in charges]
    return {
        **{theirs: sum(charge["usage"][ours] for charge in charges) for theirs, ours in _TOKENS.items()},
        "cost_usd": None if None in costs else sum(costs),
        "metadata": {key: result[key] for key in ("status", "steps", "error") if key in result},
    }
