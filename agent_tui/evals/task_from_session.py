"""Turns a session into a task: its prompt, and the files as they were when it began. Blocking."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from agent_tui.config.paths import origin_of
from agent_tui.config.redaction import export_redactor
from agent_tui.core.changes.file_log import checkpoints_of
from agent_tui.errors import UsageError
from agent_tui.history.checkpoint_storage import local_checkpoints
from agent_tui.util.units import counted
from agent_tui_sandboxes.checkpoints.objects import ObjectStore
from agent_tui_sandboxes.checkpoints.trees import EXPECTED, Trees, has_content, is_ignored
from agent_tui_sandboxes.files.confinement import is_protected
from agent_tui_sandboxes.secrets.detection import is_secret_path
from agent_tui_sessions.events import Event, UserMessage
from agent_tui_sessions.state import State
from agent_tui_sessions.store import SessionInfo, Store

from .golden_set import TASK_FILE, checked_name, load_task
from .layers import KEPT_SET, content_of, files_in, prepare_path
from .storage import VERSION

DEFAULT_RUBRIC = "The request is carried out fully and correctly."


@dataclass(frozen=True)
class TaskOptions:
    """The options of `eval add`. Empty fields are filled from the session."""

    folder: Path | None = None
    name: str | None = None
    turn: int = 1
    checks: Sequence[str] = ()
    rubric: Sequence[str] = ()
    hidden: Sequence[Path] = ()
    solved: bool = False


class _File(NamedTuple):
    content: bytes
    is_link: bool = False
    is_executable: bool = False


class TaskMaker:
    """Writes one session's task into a set."""

    def __init__(self, store: Store, session: SessionInfo, options: TaskOptions) -> None:
        self._store = store
        self._session = session
        self._options = options
        origin = origin_of(session.workspace)  # of a queued run, the checkout that it was queued from
        self._workspace = Path(origin if os.path.isabs(origin) else session.workspace)
        self._set = (options.folder or self._workspace / KEPT_SET).resolve()
        self._state = State(store.events(session.id))
        self._redact = export_redactor(self._workspace).redact
        self.notes: set[str] = set()  # warnings for the user, such as files left out

    def make(self) -> Path:
        """Writes the task, and returns its folder, which appears whole or not at all."""
        if self._options.folder is None and not self._workspace.is_dir():
            raise UsageError("The session's repository is not on this machine. Name a set with --to.")
        message = self._message()
        target = self._set / checked_name(self._options.name or _name_for(message.text, self._session.id))
        if target.exists() or target.with_name(f"{target.name}.toml").exists():
            raise UsageError(f"The task {target} exists. Give another --name.")
        start = self._cleaned(self._files_at(message))
        hidden = self._cleaned(self._hidden_files())
        layers = {"repository": start, "hidden": hidden}
        removed: list[str] = []
        if self._options.solved:
            layers["solution"], removed = self._solution(start, hidden)
        self._set.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self._set) as scratch:
            draft = Path(scratch, target.name)
            draft.mkdir(mode=0o700)
            tables = {name: _written(draft / name, files) for name, files in layers.items() if files}
            for name in tables:
                ignored = set(layers[name]) - set(files_in(draft / name))
                self.notes.update(f"Trials will lack {it}, which a .gitignore names." for it in ignored)
            if removed:
                tables.setdefault("solution", {})["remove"] = removed
            (draft / TASK_FILE).write_text(self._document(message, {"repository": {}} | tables), "utf-8")
            load_task(draft / TASK_FILE)
            shutil.move(draft, target)
        return target

    def _message(self) -> UserMessage:
        messages = [event for event in self._state.events if isinstance(event, UserMessage)]
        turns = [message for message in messages if not message.steering]
        if self._options.turn > len(turns):
            raise UsageError(f"Session {self._session.id} has only {counted(len(turns), 'turn')}.")
        message = turns[self._options.turn - 1]
        if len(messages) > 1:
            self.notes.add(f"The prompt is that of turn {self._options.turn} of {len(turns)} alone (--turn).")
        self.notes.update(f"The attachment {it.name} is not part of the task." for it in message.attachments)
        return message

    def _files_at(self, message: UserMessage) -> Iterator[tuple[str, _File]]:
        later: list[Event] = self._state.log[message.seq :]
        checkpoint = next((named for event in later for named in checkpoints_of(event)), None)
        if checkpoint is None:
            raise UsageError("That turn ended before any checkpoint was taken, so its files are not known.")
        trees = Trees(ObjectStore(local_checkpoints(self._store, self._session.project, self._state.log)))
        roots = trees.roots(checkpoint)
        self.notes.update(f"The added folder {prefix} is not part of the task." for prefix in roots if prefix)
        for name, entry in trees.walk(roots.get("")):
            if is_ignored(entry):
                continue
            if has_content(entry) and not entry.local and trees.objects.has(entry.id):
                yield (
                    name,
                    _File(trees.objects.read(entry.id), entry.kind == "link", bool(entry.mode & 0o100)),
                )
            elif entry.kind != "folder" and entry.why not in EXPECTED:
                why = entry.why or entry.local or "the session does not have its content"
                self.notes.add(f"Left out {name}: {why}.")

    def _hidden_files(self) -> Iterator[tuple[str, _File]]:
        for given in self._options.hidden:
            path = given.resolve()
            if not path.exists() or not path.is_relative_to(self._workspace):
                raise UsageError(f"--hidden {given} is not a file or folder in {self._workspace}.")
            yield from self._present(path)

    def _solution(
        self, start: Mapping[str, _File], hidden: Mapping[str, _File]
    ) -> tuple[dict[str, _File], list[str]]:
        """The files that differ now, and the names of those that have gone."""
        if not self._workspace.is_dir():
            raise UsageError("--solved needs the session's repository, which is not on this machine.")
        now = self._cleaned(self._present(self._workspace))
        changed = {name: file for name, file in now.items() if file != start.get(name) and name not in hidden}
        removed = [name for name in start if not os.path.lexists(self._workspace / name)]
        if not changed and not removed:
            raise UsageError("--solved: the files are as the session found them. Solve the task first.")
        return changed, removed

    def _present(self, place: Path) -> Iterator[tuple[str, _File]]:
        for path in [place / name for name in files_in(place)] if place.is_dir() else [place]:
            is_executable = not path.is_symlink() and bool(path.stat().st_mode & 0o100)
            file = _File(content_of(path), path.is_symlink(), is_executable)
            yield path.relative_to(self._workspace).as_posix(), file

    def _cleaned(self, files: Iterator[tuple[str, _File]]) -> dict[str, _File]:
        """Drops secret files, protected files and the task set's files, and redacts secrets in the rest."""
        kept = {}
        for name, file in files:
            if any(map(is_protected, name.split("/"))) or self._is_of_the_set(name):
                continue
            if is_secret_path(name):
                self.notes.add(f"Left out {name}: its name is that of a secret.")
                continue
            content = self._redact(file.content.decode("latin-1")).encode("latin-1")
            if content != file.content:
                self.notes.add(f"Redacted a secret in {name}.")
            kept[name] = file._replace(content=content)
        return kept

    def _is_of_the_set(self, name: str) -> bool:
        return self._workspace in self._set.parents and (self._workspace / name).is_relative_to(self._set)

    def _document(self, message: UserMessage, tables: Mapping[str, Any]) -> str:
        configured = self._state.configured
        carried = configured.more if configured else {}
        own_check = self._redact(carried["check"]) if "check" in carried else None
        checks = [*map(self._redact, self._options.checks)] or [*filter(None, [own_check])]
        rubric = [*map(self._redact, self._options.rubric)]
        if not checks and not rubric:
            rubric = [DEFAULT_RUBRIC]
            self.notes.add("There is no check, so a judge alone grades it. --check CMD is surer.")
        prompt = self._redact(message.text).replace(f"{self._workspace}/", "")
        if configured and configured.start != ".":
            prompt += f"\n\n(I am in the folder {configured.start}.)"
        settings = {
            key: value for key, value in (("check", own_check), ("image", carried.get("image"))) if value
        }
        stated = {"checks": checks, "rubric": rubric, "tags": ["regression"], "settings": settings}
        document = {"version": VERSION, "prompt": tomlkit.string(prompt, multiline="\r" not in prompt)}
        document |= {key: value for key, value in stated.items() if value} | dict(tables)
        return f"# From session {self._session.id} ({self._session.status})\n{tomlkit.dumps(document)}"


def _written(folder: Path, files: Mapping[str, _File]) -> dict[str, Any]:
    """Writes the files into a new folder, and returns the TOML table of a layer that names it."""
    folder.mkdir()
    for name, file in files.items():
        path = prepare_path(folder, name)
        if file.is_link:
            path.symlink_to(os.fsdecode(file.content))
        else:
            path.write_bytes(file.content)
            path.chmod(0o755 if file.is_executable else 0o644)
    return {"folder": folder.name}


def _name_for(prompt: str, session_id: str) -> str:
    words = re.findall(r"[a-z0-9]+", prompt[:200].lower())[:5]
    return "-".join([*(word[:12] for word in words), session_id[:6]])
