"""An evaluation's folder: its plan, its patches, and a log that says how far each trial has got."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from agent_tui.errors import UsageError
from agent_tui_sessions.archives import atomic_write
from agent_tui_sessions.locks import is_locked, try_lock

from .records import Plan, Record, Trial
from .storage import evals_folder, read_json, write_json

_PLAN = "plan.json"


class _Line(Record):
    trial: Trial | None = None  # replaces what earlier lines said of it
    spent_usd: float | None = 0.0  # one model call; None where the price is unknown


class RunLog:
    """Reads and appends to one evaluation's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder / "work"
        self.plan = read_json(folder / _PLAN, Plan)
        self._log = folder / "log.jsonl"
        self._read()

    @classmethod
    def create(cls, plan: Plan) -> "RunLog":
        folder = evals_folder("runs", plan.id)
        write_json(folder / _PLAN, plan)
        return cls(folder)

    @classmethod
    def find(cls, prefix: str | None) -> "RunLog":
        """The evaluation whose id has this prefix, or for None the newest."""
        found = [folder for folder in _folders() if folder.name.startswith(prefix or "")]
        if not found or prefix == "":
            which = "yet" if prefix is None else f"whose id starts with {prefix!r}"
            raise UsageError(f"There is no evaluation {which}. `agent-tui eval list` shows them.")
        if prefix and len(found) > 1:
            ids = ", ".join(folder.name for folder in found)
            raise UsageError(f"Several evaluations start with {prefix!r}: {ids}. Give more of the id.")
        return cls(found[0])

    @classmethod
    def every(cls) -> list["RunLog"]:
        return [cls(folder) for folder in _folders()]

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    @property
    def total_usd(self) -> float | None:
        """The total cost, or None if a model's price was unknown."""
        return round(self.spent_usd, 8) if self._is_priced else None

    @property
    def is_held(self) -> bool:
        return is_locked(self.folder / "lock")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Locks the evaluation for this process, and removes the scratch files of a killed one."""
        descriptor = try_lock(self.folder / "lock")
        if descriptor is None:
            raise UsageError(f"Evaluation {self.plan.id} is running in another process. Let it end first.")
        try:
            self._read()
            shutil.rmtree(self.work, ignore_errors=True)
            yield
        finally:
            os.close(descriptor)

    def replan(self, **changes: object) -> None:
        self.plan = self.plan.model_copy(update=changes)
        write_json(self.folder / _PLAN, self.plan)

    def save(self, trial: Trial) -> Trial:
        self._append(_Line(trial=trial))
        return trial

    def add_spending(self, cost_usd: float | None) -> None:
        if cost_usd != 0:
            self._append(_Line(spent_usd=cost_usd))

    def latest(self, trial: Trial) -> Trial:
        return self._trials[trial.key]

    def save_patch(self, trial: Trial, patch: bytes) -> None:
        self._patch_path(trial).parent.mkdir(mode=0o700, exist_ok=True)
        with atomic_write(self._patch_path(trial)) as file:
            file.write(patch)

    def patch(self, trial: Trial) -> bytes:
        return self._patch_path(trial).read_bytes() if trial.attempt else b""

    def _patch_path(self, trial: Trial) -> Path:
        digest = hashlib.sha256("\0".join(map(str, trial.key)).encode()).hexdigest()[:8]
        return self.folder / "patches" / f"{trial.task}.{digest}.patch"

    def _read(self) -> None:
        self._trials = {trial.key: trial for trial in self.plan.trials()}
        self.sessions: set[str] = set()  # also those of attempts that were given up
        self.spent_usd = 0.0
        self._is_priced = True
        for text in self._log.read_bytes().splitlines() if self._log.exists() else ():
            with suppress(ValidationError):  # a line that a crash cut short
                self._apply(_Line.model_validate_json(text))

    def _append(self, line: _Line) -> None:
        descriptor = os.open(self._log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "wb") as file:
            # The newline comes first, so that a truncated line cannot corrupt the next.
            file.write(b"\n" + line.model_dump_json(exclude_defaults=True).encode())
            file.flush()
            os.fsync(descriptor)
        self._apply(line)

    def _apply(self, line: _Line) -> None:
        self.spent_usd += line.spent_usd or 0
        self._is_priced &= line.spent_usd is not None
        if line.trial:
            self._trials[line.trial.key] = line.trial
            self.sessions.update(filter(None, [line.trial.session]))


def _folders() -> list[Path]:
    """The evaluations' folders, the most recently started or resumed first."""
    plans = evals_folder("runs").glob(f"*/{_PLAN}")
    return [plan.parent for plan in sorted(plans, key=lambda plan: plan.stat().st_mtime_ns, reverse=True)]
