"""Loads custom tools from a session's log, and stores those that the user keeps for a project."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_tui_sessions.state import State
from agent_tui_sessions.store import Store
from agent_tui_tools.custom.definition import DETAIL, Definition


@dataclass
class StoredTools:
    """The tools that were loaded, and why others were not."""

    tools: dict[str, Definition] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # by name, what to tell the user


def of_session(store: Store, session_id: str, state: State) -> StoredTools:
    """The latest approved version of each tool that a session made, on its active branch."""
    found = StoredTools()
    for tool in _logged(state):
        if store.is_tool_approved(session_id, tool.digest):
            found.tools[tool.name] = tool
            found.left_out.pop(tool.name, None)
        else:
            found.left_out[tool.name] = (
                f"The tool {tool.name} came with an imported session, and is not approved here. "
                "To use it, ask the agent to create it again."
            )
    return found


def _logged(state: State) -> Iterator[Definition]:
    for step in state.steps.values():
        if step.finished and DETAIL in step.finished.details:
            with suppress(ValueError):  # an imported log can hold anything
                yield Definition.model_validate(step.finished.details[DETAIL])


class KeptTools:
    """The tools kept for a project: one file each in its state folder, which no sandbox can reach."""

    def __init__(self, project_folder: Path) -> None:
        self._folder = project_folder / "tools"

    def read(self) -> StoredTools:
        found = StoredTools()
        for path in sorted(self._folder.glob("*.json")):
            tool = _read(path)
            if tool and tool.name == path.stem:
                found.tools[tool.name] = tool
            else:
                found.left_out[path.stem] = (
                    f"The kept tool in {path} cannot be read. Run `agent-tui tools drop {path.stem}`."
                )
        return found

    def keep(self, tool: Definition) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(suffix=".new", dir=self._folder)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(tool.model_dump_json(indent=2))
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, self._folder / f"{tool.name}.json")

    def drop(self, name: str) -> bool:
        """Removes a kept tool. Returns whether it was there."""
        for path in self._folder.glob("*.json"):
            if path.stem == name:
                path.unlink(missing_ok=True)
                return True
        return False


def _read(path: Path) -> Definition | None:
    try:
        return Definition.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
