"""How often each tool succeeds and how long it takes, by project and model.

A call is counted when its result is logged, so forking or importing a session counts nothing twice.
"""

from dataclasses import dataclass

from .state import Step
from .store import SessionInfo, Store

HALF_LIFE_SECONDS = 7 * 24 * 3600
_LATEST = 20  # how many of a tool's calls count as recent
_FADE_PER_CALL = 0.8
_FAILURES_TO_WARN = 2.0  # three new failures in a row weigh 2.44
_SHARE_TO_WARN = 0.6
_SLOW_SECONDS = 5.0


@dataclass(frozen=True)
class RecentResults:
    """How a tool has done lately. A call weighs less with each later call, and with age."""

    calls: int
    failures: int
    weight: float
    failed_weight: float
    seconds: float

    @property
    def keeps_failing(self) -> bool:
        return self.failed_weight >= max(_FAILURES_TO_WARN, _SHARE_TO_WARN * self.weight)

    @property
    def merit(self) -> float:
        """A score from 0 to 1; 0.5 for a tool never tried. Slowness lowers it by a quarter at most."""
        success = (self.weight - self.failed_weight + 1) / (self.weight + 2)
        return success * (1 - 0.25 * self.seconds / (self.seconds + _SLOW_SECONDS))


def has_failed(step: Step) -> bool | None:
    """Whether the tool failed. None if the result says nothing about the tool, as after a rejection."""
    result = step.finished
    if result is None or result.outcome not in ("ok", "error", "invalid"):
        return None
    # The reply was cut off, or the call went stale while it waited for approval.
    if not result.ran and (step.response.finish == "length" or step.request):
        return None
    # A tool that brings back a command's exit code has done its job, whatever the code.
    return result.outcome != "ok" and "exit_code" not in result.details


def count(store: Store, info: SessionInfo, step: Step) -> None:
    """Adds a finished step to the statistics."""
    result, failed = step.finished, has_failed(step)
    if result is None or failed is None:
        return
    seconds = result.seconds if result.ran else None
    values = (info.id, info.project, step.response.model, result.tool, result.at, failed, seconds)
    store.execute("INSERT INTO tool_calls VALUES (?, ?, ?, ?, ?, ?, ?)", *values)


def recent_results(store: Store, project: str, model: str, tool: str, now: float) -> RecentResults:
    """A tool's record over its latest calls by this model in this project. Quick in any size of store."""
    sql = """
        SELECT at, failed, seconds FROM tool_calls WHERE project = ? AND model = ? AND tool = ?
        ORDER BY at DESC LIMIT ?
    """
    rows = store.query(sql, project, model, tool, _LATEST)
    weight = failed_weight = 0.0
    for later_calls, row in enumerate(rows):
        share = _FADE_PER_CALL**later_calls * 0.5 ** (max(0.0, now - row["at"]) / HALF_LIFE_SECONDS)
        weight += share
        failed_weight += share * row["failed"]
    times = sorted(row["seconds"] for row in rows if row["seconds"] is not None)
    median = times[len(times) // 2] if times else 0.0
    return RecentResults(len(rows), sum(row["failed"] for row in rows), weight, failed_weight, median)
