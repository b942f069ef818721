"""Stores the allow rules from "always, for this project" answers."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import SandboxError
from .rule import Rule


class Grants:
    """A project's saved allow rules, in its `grants.json`."""

    def __init__(self, project_folder: Path) -> None:
        self.path = project_folder / "grants.json"

    def add(self, rules: Iterable[str]) -> None:
        with self._locked():
            self._save([*dict.fromkeys([*self.list(), *(Rule.parse(text).text for text in rules)])])

    def remove(self, rule: str) -> bool:
        """Removes a rule, and returns whether it was there."""
        with self._locked():
            rules = self.list()
            if rule in rules:
                self._save([text for text in rules if text != rule])
            return rule in rules

    def list(self) -> list[str]:
        try:
            rules = json.loads(self.path.read_bytes())["allow"]
            if not isinstance(rules, list):
                raise TypeError("`allow` is not a list")
            return [Rule.parse(text).text for text in rules]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise SandboxError(
                f"The standing approvals in {self.path} cannot be read ({error}). Repair or delete that file."
            ) from error

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Locks the file of rules, since two sessions of one project may change it at the same moment."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.path.with_suffix(".lock"), "w", opener=_private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _save(self, rules: Sequence[str]) -> None:
        draft = self.path.with_suffix(".new")
        with open(draft, "w", opener=_private) as file:
            json.dump({"allow": rules}, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
