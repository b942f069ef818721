"""Tells the model of the syntax errors and lint findings that its edit introduced."""

import asyncio
import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui.util.text import clip, plain
from agent_tui_sandboxes.code_index.extraction import SyntaxIssue
from agent_tui_sandboxes.code_index.index import CodeIndex
from agent_tui_sandboxes.code_index.sources import MAX_BYTES, Source
from agent_tui_sandboxes.code_index.syntax import new_syntax_issues, syntax_issues
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.pages import clip_line
from agent_tui_sandboxes.files.patterns import compile_glob
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sandboxes.util import clock
from agent_tui_sandboxes.util.toml import parse_toml
from agent_tui_tools.editing.file_change import Rewrite

_PARSERS: dict[str, Callable[[str], object]] = {".json": json.loads, ".toml": parse_toml}
# Their readers take comments and trailing commas.
_LENIENT_NAME = re.compile(r"(?:^|/)(?:[tj]sconfig[^/]*|\.[^/]+|\.(?:vscode|devcontainer|zed)/.*)\.json$")
_COMMENT = re.compile(r"(?:^|\s)/[/*]\s")
SECONDS = 20.0
MAX_CHARACTERS = 3000
_MAX_BYTES = 1_000_000
_PLACEHOLDER = re.compile(r"""(["']?)\{path\}\1""")
# These linters stop at a cache that they cannot write.
_VARIABLES = {"RUFF_NO_CACHE": "true", "MYPY_CACHE_DIR": os.devnull, "NO_COLOR": "1", "TERM": "dumb"}
_MOST_SHOWN = 3  # later errors mostly follow from the first
_HEADING = "[The file was saved, but the parser now finds a syntax error in it:]"


def new_error(name: str, old: str, new: str) -> str:
    """The parse error that an edit introduced in a JSON or TOML file, or "" if there is none."""
    parse = _PARSERS.get(PurePosixPath(name).suffix.lower())
    if parse is None or max(len(old), len(new)) > MAX_BYTES:
        return ""
    if parse is json.loads and (_LENIENT_NAME.search(name) or _COMMENT.search(new)):
        return ""
    return "" if _error(parse, old) else _error(parse, new)


def _error(parse: Callable[[str], object], text: str) -> str:
    try:
        if text.strip():
            parse(text)
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        return str(error)
    except (ValueError, RecursionError):
        pass  # a limit of the parser's, not a fault of the file's
    return ""


async def lint(setting: str | Mapping[str, str] | None, name: str, tool_env: ToolEnvironment) -> str:
    """The output of the lint commands that match this file, or "" if they found nothing."""
    # A linter can load code from the workspace, so it does not run unasked for lack of a sandbox.
    if not setting or not tool_env.capabilities.exec or tool_env.sandbox.kind == "none":
        return ""
    reports = []
    try:
        for pattern, command in ({"*": setting} if isinstance(setting, str) else setting).items():
            if compile_glob(pattern).fullmatch(name):
                await tool_env.recorder.seal()  # what the user saves while it runs is not the edit's
                reports.append(_report(command, *await run_on(name, command, tool_env)))
    except SandboxError as error:
        reports.append(f"[The linter could not be run: {error}]")
    return "\n".join(filter(None, reports))


async def run_on(name: str, template: str, tool_env: ToolEnvironment) -> tuple[int | None, str]:
    """Runs a command on a file, read-only. Returns its exit code (None if it timed out) and output."""
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data[: _MAX_BYTES - len(output)])

    # In a variable, no file name can be taken for shell syntax, and after `./` none for an option.
    variables = _VARIABLES | {"LINT_PATH": f"./{name}" if name[0] in "-@+" else name}
    command = Command(_PLACEHOLDER.sub('"$LINT_PATH"', template), tool_env.workspace.root, True, variables)
    process = await tool_env.sandbox.spawn(command, keep)
    ending = asyncio.ensure_future(process.wait())
    try:
        await clock.wait([ending], SECONDS)
        code = ending.result().code if ending.done() else None
    finally:
        if not ending.done():
            await asyncio.shield(asyncio.gather(process.kill(), ending, return_exceptions=True))
    # Redacted before it is cut, as half of a key would no longer be recognised.
    return code, clip(plain(output_text(bytes(output), tool_env.redactor.redact)).strip(), MAX_CHARACTERS)


def _report(template: str, code: int | None, text: str) -> str:
    if code == 0 and not text:
        return ""
    status = f"was stopped after {SECONDS:g} s" if code is None else f"exited with {code}"
    return f"[The linter `{template}` {status}.]\n{text}".rstrip()


async def syntax_report(index: CodeIndex, rewrite: Rewrite, tool_env: ToolEnvironment) -> str:
    """The syntax errors that an edit introduced. Empty if there are none, or the file cannot be checked."""
    name = rewrite.file.name
    if error := await asyncio.to_thread(new_error, name, rewrite.file.text or "", rewrite.text):
        return f"{_HEADING}\n{name}: {clip_line(error)}"
    with suppress(SandboxError, OSError):
        source, found = await asyncio.to_thread(_check, index, rewrite)
        if found and not (source.language == "bash" and await _bash_accepts(name, tool_env)):
            return "\n".join([_HEADING, *(_row(name, source, flaw) for flaw in found[:_MOST_SHOWN])])
    return ""


def _check(index: CodeIndex, rewrite: Rewrite) -> tuple[Source, list[SyntaxIssue]]:
    file = rewrite.file
    new = Source.of(file.name, file.encode(rewrite.text))
    old = Source.of(file.name, file.encode(file.text)) if file.text else None
    return new, new_syntax_issues(old, new, lambda source: index.parse(syntax_issues, source))


async def _bash_accepts(name: str, tool_env: ToolEnvironment) -> bool:
    """Whether `bash -n`, which runs nothing, accepts the script. Our grammar rejects one in ten real ones."""
    return tool_env.capabilities.exec and (await run_on(name, "bash -O extglob -n {path}", tool_env))[0] == 0


def _row(name: str, source: Source, flaw: SyntaxIssue) -> str:
    line = "".join(source.lines()[flaw.line - 1 : flaw.line])
    return f"{name}:{flaw.line}: {flaw.message}\n  {clip_line(line.strip())}".rstrip()
