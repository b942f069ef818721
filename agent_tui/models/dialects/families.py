"""Other agents' tool names, and the tools that are declared only to the models trained on them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Alias:
    form: str  # a key of `forms.FORMS`
    renames: Mapping[str, str] = field(default_factory=dict)  # arguments that mean something else here
    defaults: Mapping[str, Any] = field(default_factory=dict)


_SHELL, _READ, _WRITE, _EDIT = Alias("shell"), Alias("read_file"), Alias("write_file"), Alias("edit_file")
_GREP, _GLOB, _LIST, _EDITOR = Alias("grep"), Alias("glob"), Alias("list"), Alias("editor")
_PLAN, _FETCH, _SEARCH = Alias("update_plan"), Alias("web_fetch"), Alias("web_search")
_SHELL_MS = Alias("shell", {"timeout": "timeout_ms"})
# Several agents have a tool of this name, and they disagree on the unit.
_SHELL_ANY_UNIT = Alias("shell", {"timeout": "timeout_any_unit"})
_STOP = Alias("command_output", defaults={"stop": True})

# A name is listed under the first family that has it. Failing an exact match, case and `_` do not count.
FAMILIES: dict[str, dict[str, Alias]] = {
    "Claude Code": {
        "Bash": _SHELL_MS,
        "BashOutput": Alias("command_output"),
        "TaskOutput": Alias("command_output", {"timeout": "timeout_any_unit"}),
        "KillShell": _STOP,
        "KillBash": _STOP,
        "TaskStop": _STOP,
        "Read": _READ,
        "Write": _WRITE,
        "Edit": _EDIT,
        "MultiEdit": _EDIT,
        "Glob": _GLOB,
        "Grep": _GREP,
        "LS": _LIST,
        "TodoWrite": _PLAN,
        "WebFetch": _FETCH,
        "WebSearch": _SEARCH,
        "Task": Alias("delegate"),
        "Agent": Alias("delegate"),
        "Skill": Alias("skill"),
        "AskUserQuestion": Alias("ask_user"),
    },
    "Anthropic's API": {
        "bash": _SHELL_ANY_UNIT,
        "str_replace_based_edit_tool": _EDITOR,
        "str_replace_editor": _EDITOR,
    },
    "Codex": {
        "shell_command": _SHELL_MS,
        "local_shell": _SHELL_MS,
        "container.exec": _SHELL_MS,
        "exec_command": _SHELL_ANY_UNIT,
        "write_stdin": Alias("command_output", {"yield_time_ms": "timeout_ms"}),
        "applypatch": Alias("apply_patch"),
        "view_image": _READ,
        "list_dir": _LIST,
        "grep_files": _GREP,
    },
    "gpt-oss": {"open_file": _READ, "print_tree": _LIST, "repo_browser.search": _GREP},
    "Gemini CLI and Qwen Code": {
        "run_shell_command": _SHELL_ANY_UNIT,
        "replace": _EDIT,
        "search_file_content": _GREP,
        "grep_search": _GREP,
        "list_directory": _LIST,
        "write_todos": _PLAN,
        "google_web_search": _SEARCH,
        "activate_skill": Alias("skill"),
    },
    "Kimi CLI": {
        "Shell": _SHELL,
        "ReadFile": _READ,
        "ReadMediaFile": _READ,
        "WriteFile": _WRITE,
        "StrReplaceFile": _EDIT,
        "SetTodoList": _PLAN,
        "FetchURL": _FETCH,
        "SearchWeb": _SEARCH,
    },
    "Mistral Vibe": {"search_replace": Alias("edit_file", {"content": "diff"}), "todo": _PLAN},
    "OpenHands": {
        "terminal": _SHELL,
        "execute_bash": _SHELL,
        "file_editor": _EDITOR,
        "task_tracker": Alias("update_plan", {"command": "action"}),
    },
    "opencode": {"list": _LIST, "patch": Alias("apply_patch"), "question": Alias("ask_user")},
    "Cline": {
        "execute_command": _SHELL,
        "write_to_file": _WRITE,
        "replace_in_file": _EDIT,
        "search_files": _GREP,
        "list_files": _LIST,
        "ask_followup_question": Alias("ask_user"),
    },
}

# What chat templates leave round a name: a namespace, Kimi's call number, and gpt-oss's channel marks.
DECORATED_NAME = re.compile(
    r"\s*(?:(?:functions|tools?|default_api|repo_browser)[.:])*(.*?)(?::\d+)?(?:<\|.*)?\s*", re.DOTALL
)

_PATCH_MODELS = re.compile(r"(?<![a-z0-9])(gpt-?(4[.-]?1(?!\d)|[5-9](?!\d)|oss)|codex|o[34](?![a-z0-9]))")


def extra_tools(model: str) -> list[str]:
    return ["apply_patch"] if _PATCH_MODELS.search(model.lower()) else []
