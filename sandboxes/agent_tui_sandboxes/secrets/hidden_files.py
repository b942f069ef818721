"""Decides which files are hidden from the file tools and the shell, and reports their values. Blocking."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..git.layout import GitLayout
from ..workspace import PROTECTED_NAMES, Workspace
from . import git_sources
from .changed_files import ChangedFiles, Identity, files_under, identity_of
from .detection import (
    DEPENDENCY_FOLDERS,
    MAX_JUDGED_BYTES,
    TOOLCHAIN_SETTINGS,
    holds_secret,
    is_code,
    is_plain_code,
    is_secret_content,
    is_secret_path,
    is_worth_reading,
    may_be_key,
    read_small,
)
from .git_sources import staged_secrets, stash_stamp, stashed_secrets
from .redaction import last_key_lines
from .tracked_files import TrackedFiles
from .values import as_text, evident_secrets, possible_secrets

MAX_SECRET_BYTES = 2 << 20  # a larger secret file is hidden, but not read
_TEMPLATES = (".example", ".sample", ".template", ".dist")
# Toolchains keep credentials at their top or in `etc`, and are far too large to walk whole.
TOOLCHAIN_DEPTH = 2
MAX_READ_FILES = 2000  # per scan, not counting files with a secret's name


@dataclass(frozen=True)
class FileVerdict:
    """Whether a file is hidden as a secret, and which of its values are redacted."""

    is_secret: bool = False
    values: frozenset[str] = frozenset()


ORDINARY = FileVerdict()


class SecretFiles:
    """Keeps track of the workspace's secret files.

    `opens` and `denied` say whether a rule allows or denies reading a path, as `Workspace.display` gives it.
    `on_values` receives the secrets found in files that no rule opens, in stashes and in git's config.
    `is_created` says whether a sandboxed command made a file, which then need not be hidden from commands.
    """

    def __init__(
        self,
        workspace: Workspace,
        opens: Callable[[str], bool],
        denied: Callable[[str], bool],
        on_values: Callable[[Iterable[str]], None] = lambda _: None,
        is_created: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self._is_created = is_created
        self._workspace = workspace
        self._opens = opens
        self._denied = denied
        self._on_values = on_values
        self._lock = threading.RLock()
        self._changes = ChangedFiles(workspace.roots)
        self._tracked = TrackedFiles(workspace)
        self._verdicts: dict[Path, tuple[Identity, FileVerdict]] = {}
        self._candidates: set[Path] = set()  # with a secret's name or content: looked at in every scan
        self._recheck: set[str] = set()  # files that no longer match git's index
        self._denied_files: set[Path] = set()
        self._protected_names: set[Path] = set()
        self._written: set[int] = set()
        # A secret stays one under another name: a hard link, a link's target, a folder that was moved.
        self._known: dict[Identity, Path] = {}
        self._aliases: list[Path] = []
        self._has_changed = False  # since the aliases were looked for
        self._repositories = {layout for layout in map(GitLayout.at, workspace.roots) if layout}
        self._git_stamps: dict[Path, Identity | None] = {}
        self._next_scan_at = 0.0
        self.most_files = 0  # that one scan has listed: about the size of the workspace

    def is_hidden(self, path: Path) -> bool:
        names = {path, Path(os.path.realpath(path))}
        if any(self._denied(self._workspace.display(name)) for name in names):
            return True
        with self._lock:
            self._follow_index()
            if original := self._known.get(identity_of(path) or (0, 0, 0, 0)):
                is_moved = identity_of(original) != identity_of(path)
                return not self._is_opened(original) and (is_moved or self._judge(original).is_secret)
            return any(self._judge(name).is_secret and not self._is_exempt(name) for name in names)

    def find(self, folders: Sequence[Path]) -> list[Path]:
        """The files to hide in these folders, links resolved."""
        outside = [it for it in folders if not self._workspace.contains(it)]
        with self._lock:
            secrets = [path for path in self.present() if not self._is_exempt(path)]
            if self._has_changed:
                self._aliases, self._has_changed = self._find_aliases(secrets), False
            hidden = [
                *secrets,
                *filter(self.is_hidden, self._aliases),
                *filter(Path.is_file, self._denied_files),
            ]
        hidden += (
            path for folder in outside for path in _toolchain_secrets(folder) if not self._is_opened(path)
        )
        found = {Path(os.path.realpath(path)) for path in hidden}
        return sorted(path for path in found if any(map(path.is_relative_to, folders)))

    def present(self) -> list[Path]:
        """Scans for the workspace's secret files and lists them, even those that a rule allows reading."""
        with self._lock:
            self._scan()
            return sorted(path for path in list(self._candidates) if self._judge(path).is_secret)

    def protected_names(self) -> list[Path]:
        """Each `.git` and `.agent-tui` as of the last scan, which spares a sandbox a walk of its own."""
        with self._lock:
            return sorted(filter(os.path.lexists, self._protected_names))

    def refresh(self) -> None:
        """Scans for new secrets and passes them to `on_values`.

        Without a file watcher a scan walks every folder, so scans are then limited to a tenth of the time.
        """
        if self._changes.is_watching or time.monotonic() >= self._next_scan_at:
            self.present()

    def note_written(self, content: bytes) -> None:
        """Notes content that the agent wrote, which is not hidden from it until someone changes it."""
        self._written.add(hash(content))

    def close(self) -> None:
        with self._lock:
            self._changes.close()

    def _scan(self) -> None:
        began = time.monotonic()
        changed = self._changed_files()
        self.most_files = max(self.most_files, len(changed))
        named, others = self._classify(changed)
        self._candidates |= set(named)
        for path in others:
            self._judge(path)
        self._candidates = set(filter(os.path.lexists, self._candidates))
        self._has_changed |= bool(changed)
        self._read_repositories()
        self._next_scan_at = time.monotonic() + 10 * (time.monotonic() - began)

    def _changed_files(self) -> list[str]:
        if self._changes.is_watching:
            self._follow_index()
            changed = self._changes.poll()
        else:
            with ThreadPoolExecutor(1, "secrets-index") as thread:  # git works while we list every folder
                following = thread.submit(self._follow_index)
                changed = self._changes.poll()
                following.result()
        changed, self._recheck = [*changed, *self._recheck], set()
        return changed

    def _classify(self, paths: Iterable[str]) -> tuple[list[Path], list[Path]]:
        """Splits paths into those with a secret's name and those to judge by content. Strings are faster."""
        prefix = f"{self._workspace.root}/"
        named, others = [], []
        for path in paths:
            shown, name = path.removeprefix(prefix), path.rpartition("/")[2]
            if name.lower() in PROTECTED_NAMES:
                self._protected_names.add(Path(path))
            if name == ".git":
                self._repositories.update(filter(None, [GitLayout.at(Path(path).parent)]))
            elif self._denied(shown):
                self._denied_files.add(Path(path))
            elif is_plain_code(name) and self._tracked.is_unchanged(path):
                continue
            elif is_secret_path(shown):
                named.append(Path(path))
            elif may_be_key(shown) if self._tracked.is_unchanged(path) else is_worth_reading(shown):
                others.append(path)
        others.sort(key=lambda path: (self._tracked.is_unchanged(path), is_code(path), path.count("/")))
        return named, list(map(Path, others[:MAX_READ_FILES]))

    def _follow_index(self) -> None:
        if (left := self._tracked.reload()) is not None:
            self._recheck |= left
            self._verdicts.clear()

    def _judge(self, path: Path) -> FileVerdict:
        identity = identity_of(path)
        if identity is None:
            return ORDINARY
        if path not in self._verdicts or self._verdicts[path][0] != identity:
            name = self._workspace.display(path)
            self._verdicts[path] = identity, examine_file(path, name, self._tracked, self._written)
        verdict = self._verdicts[path][1]
        if verdict.is_secret:  # also one that no scan has read
            self._candidates.add(path)
        if verdict.values and not self._is_opened(path):
            self._on_values(verdict.values)
        return verdict

    def _read_repositories(self) -> None:
        for layout in self._repositories:
            for path in git_sources.config_files(layout.common_dir):
                if self._is_new(path, identity_of(path)):
                    self._on_values(git_sources.credentials_in(git_sources.read_config(path)))
            if self._is_new(layout.common_dir, stash_stamp(layout)):
                self._on_values(stashed_secrets(self._workspace, layout))
            index = layout.git_dir / "index"
            if self._candidates and self._is_new(index, identity_of(index)):
                self._on_values(staged_secrets(self._workspace, layout))

    def _is_new(self, path: Path, stamp: Identity | None) -> bool:
        last, self._git_stamps[path] = self._git_stamps.get(path), stamp
        return stamp not in (last, None)

    def _find_aliases(self, secrets: Sequence[Path]) -> list[Path]:
        """Finds the hard links to secret files, and secret files that were renamed since the last call.

        That walks the whole workspace, but is rarely needed.
        """
        known = {identity: path for path in secrets if (identity := identity_of(path))}
        wanted = {identity: path for identity, path in known.items() if _link_count(path) > 1}
        for identity, path in self._known.items():
            if identity not in known and identity_of(path) != identity and not self._is_opened(path):
                wanted[identity] = path
        inodes = {identity[1] for identity in wanted}
        aliases = []
        for root in self._workspace.roots if wanted else ():
            for entry in files_under(root, skipped=frozenset({".git"})):
                if entry.inode() in inodes and (found := identity_of(Path(entry.path))) in wanted and found:
                    aliases.append(Path(entry.path))
                    known[found] = wanted[found]
        self._known = known
        return aliases

    def _is_exempt(self, path: Path) -> bool:
        """Whether a secret file stays visible, because a rule allows reading it or a command made it.

        A link counts as made by a command only if its target was, since commands can link to any file.
        """
        return self._is_opened(path) or self._is_created(Path(os.path.realpath(path)))

    def _is_opened(self, path: Path) -> bool:
        names = (path, Path(os.path.realpath(path)))
        return any(self._opens(self._workspace.display(name)) for name in names)


def _link_count(path: Path) -> int:
    try:
        return path.stat().st_nlink
    except OSError:
        return 0


def _toolchain_secrets(folder: Path) -> list[Path]:
    entries = files_under(folder, DEPENDENCY_FOLDERS, TOOLCHAIN_DEPTH)
    paths = [Path(it.path) for it in entries if it.name in TOOLCHAIN_SETTINGS or is_secret_path(it.path)]
    return [path for path in paths if holds_secret(path)]


def examine_file(path: Path, name: str, tracked: TrackedFiles, known_to_agent: set[int]) -> FileVerdict:
    """Decides whether a file is hidden as a secret, and which of its values to redact.

    `name` is its path as rules see it. `known_to_agent` holds the hashes of what the agent wrote.
    """
    has_name = is_secret_path(name) and holds_secret(path)
    if not has_name and (not is_worth_reading(name) or tracked.is_unchanged(str(path)) or path.is_symlink()):
        is_key = may_be_key(name) and tracked.is_unchanged(str(path))
        return _tracked_key(read_small(path)) if is_key else ORDINARY
    content = read_small(path, MAX_SECRET_BYTES if has_name else MAX_JUDGED_BYTES)
    if not content:  # empty, large or unreadable
        return FileVerdict(has_name and not tracked.is_unchanged(str(path)))
    if hash(content) in known_to_agent:
        return ORDINARY
    text = as_text(content)
    is_secret = has_name or is_secret_content(name, content)
    values = possible_secrets(text) if is_secret else evident_secrets(text, is_code(name))
    if not (is_secret or values):
        return ORDINARY
    return _without_public_values(FileVerdict(is_secret, frozenset(values)), path, content, has_name, tracked)


def _tracked_key(content: bytes) -> FileVerdict:
    """The verdict on a file that git tracks: not hidden, but the last line of any private key is redacted.

    Patterns already redact a key's other lines.
    """
    return FileVerdict(values=frozenset(last_key_lines(as_text(content))))


def _without_public_values(
    verdict: FileVerdict, path: Path, content: bytes, has_name: bool, tracked: TrackedFiles
) -> FileVerdict:
    """The verdict without the values that git or a template file already shows to anyone.

    Content is compared, since a command can add any file to git's index.
    """
    stored = tracked.stored_version(path.resolve(), content)
    templates = [read_small(path.with_name(path.name + ending)) for ending in _TEMPLATES]
    if content in (stored, *templates):
        return _tracked_key(content)
    public = as_text(b"\n".join([stored or b"", *templates]))
    values = (
        frozenset(value for value in verdict.values if value not in public) | _tracked_key(content).values
    )
    if stored and set(filter(None, stored.splitlines())) & set(content.splitlines()):
        return FileVerdict(
            has_name and any(value not in public for value in values), values
        )  # an edit of a tracked file
    return FileVerdict(verdict.is_secret, values)
