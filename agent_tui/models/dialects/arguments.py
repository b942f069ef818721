"""For each kind of call, the other spellings of its arguments, and those that have no effect here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from . import conversions, shell_calls
from .draft import Draft


@dataclass(frozen=True)
class Form:
    """Names are separated by spaces, and written in snake case: `filePath` is `file_path`."""

    tool: str
    spellings: Mapping[str, str] = field(default_factory=dict)
    # These only shape the output. The call runs without them, and the model is told so.
    ignored: str = ""
    # These are known, and the call is refused unless they are off. Unknown arguments always are.
    unsupported: str = ""
    comments: str = ""  # besides `COMMENTS`
    convert: Callable[[Draft], None] | None = None


# Words for a person, which do not bear on what a call does.
COMMENTS = "description explanation justification instruction reason summary task_progress security_risk"

PATH = "file_path absolute_path filepath filename file_name file target_file"
_FOLDER = "dir_path directory dir folder"
_IGNORE_FILES = "respect_git_ignore respect_gemini_ignore file_filtering_options use_default_ignore"
EDIT = {
    "old_string": "old_str old_text old",
    "new_string": "new_str new_text new",
    "replace_all": "allow_multiple",
}
_WORKDIR = f"cwd working_directory working_dir {_FOLDER}"

FORMS = {
    "shell": Form(
        "shell",
        {
            "command": "cmd",
            "workdir": _WORKDIR,
            "timeout": "timeout_seconds",
            "background": "run_in_background is_background",
            "on_host": "with_escalated_permissions dangerously_disable_sandbox",
        },
        ignored="yield_time_ms max_output_tokens max_output_length login tty requires_approval",
        unsupported="is_input reset restart",
        comments="prefix_rule",
        convert=shell_calls.shell,
    ),
    "command_output": Form(
        "command_output",
        {"step": "bash_id shell_id task_id session_id", "pattern": "filter"},
        ignored="max_output_tokens",
        unsupported="chars",
        convert=shell_calls.command_output,
    ),
    "apply_patch": Form(
        "apply_patch", {"input": "patch patch_text diff", "workdir": _WORKDIR}, convert=shell_calls.patch
    ),
    "read_file": Form(
        "read_file",
        {
            "path": PATH,
            "offset": "start_line line_start line_offset",
            "limit": "n_lines",
            "end_line": "line_end",
        },
        ignored="pages allow_large detail mode indentation",
        convert=conversions.read,
    ),
    "list": Form(
        "read_file",
        {"path": _FOLDER},
        ignored=f"ignore depth offset limit {_IGNORE_FILES}",
        convert=conversions.listing,
    ),
    "write_file": Form(
        "write_file", {"path": PATH, "content": "contents file_text text"}, convert=conversions.write
    ),
    "edit_file": Form("edit_file", {"path": PATH, "edits": "edit", **EDIT}, convert=conversions.edit),
    "editor": Form("edit_file", {"path": PATH, **EDIT}, convert=conversions.editor),
    "grep": Form(
        "grep",
        {
            "pattern": "regex query",
            "path": _FOLDER,
            "glob": "include include_pattern file_pattern",
            "-i": "ignore_case case_insensitive",
        },
        ignored="output_mode names_only -o head_limit limit max_results max_matches total_max_matches "
        f"max_matches_per_file exclude_pattern no_ignore include_ignored {_IGNORE_FILES}",
        unsupported="multiline offset",
        comments="-n",  # line numbers are always shown
        convert=conversions.grep,
    ),
    "glob": Form("glob", {"path": _FOLDER}, ignored=f"case_sensitive include_dirs {_IGNORE_FILES}"),
    "update_plan": Form("update_plan", {"steps": "plan todos task_list"}, convert=conversions.plan),
    "web_fetch": Form("web_fetch", ignored="prompt format timeout", convert=conversions.fetch),
    "web_search": Form(
        "web_search",
        {"count": "limit num_results"},
        ignored="include_content",
        unsupported="allowed_domains blocked_domains",
    ),
    "delegate": Form(
        "delegate",
        {"task": "prompt", "subagent_type": "agent"},
        ignored="model effort name run_in_background timeout",
        convert=conversions.delegate,
    ),
    "skill": Form("skill", {"name": "skill"}),
    "ask_user": Form(
        "ask_user",
        {"choices": "options"},
        ignored="multi_select multiple",
        comments="header type placeholder",
        convert=conversions.question,
    ),
}
