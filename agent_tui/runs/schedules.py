"""Recurring runs, which are queued at the times of a cron expression."""

import builtins
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agent_tui.errors import UsageError
from agent_tui.util.extras import require
from agent_tui_sessions.records import Record
from agent_tui_sessions.store import new_id

from .ledger import Ledger, parse_spec
from .records import NoSuchRun, RunSpec
from .schema import as_json

Missed = Literal["run", "skip"]
LATE_SECONDS = 300  # a firing that no host has seen by then counts as missed


class Schedule(Record):
    """A spec that is queued repeatedly. `due` is the next time."""

    id: str
    spec: RunSpec
    cron: str
    zone: str
    missed: Missed  # for firings missed while no host was up: queue one run for all, or none
    created: float
    due: float


class Schedules:
    """Adds, lists, cancels and fires the schedules in a ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._store = ledger.store

    def add(self, spec: RunSpec, cron: str, zone: str, missed: Missed = "run") -> Schedule:
        spec = self._ledger.validated(spec)
        now = self._store.now()
        due = next_firing(cron, zone, max(now, spec.not_before or 0))
        schedule = Schedule(id=new_id(), spec=spec, cron=cron, zone=zone, missed=missed, created=now, due=due)
        self._store.execute(
            "INSERT INTO run_schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(schedule.id, spec.owner, as_json(spec.model_dump()), cron, zone, missed, now, due),
        )
        return schedule

    def list(self, owner: str | None = None) -> builtins.list[Schedule]:
        """Lists the schedules, the next to fire first."""
        return self._select("owner = coalesce(?, owner)", owner)

    def cancel(self, schedule_id: str) -> None:
        """Cancels a schedule. The runs that it has already queued go on."""
        if not self._store.execute("DELETE FROM run_schedules WHERE id = ?", schedule_id):
            raise NoSuchRun(f"There is no schedule {schedule_id}. `agent-tui queue list` shows them.")

    def fire_due(self) -> builtins.list[str]:
        """Queues the runs that are due. Returns problems, such as a time zone unknown to this machine."""
        now = self._store.now()
        problems = []
        for schedule in self._select("due <= ?", now):
            try:
                self._fire(schedule, now)
            except UsageError as error:
                problems.append(f"Schedule {schedule.id}: {error}")
        return problems

    def _fire(self, schedule: Schedule, now: float) -> None:
        """Queues a schedule's run. Only the host that advances `due` does, so it cannot fire twice."""
        following = next_firing(schedule.cron, schedule.zone, now)
        is_on_time = next_firing(schedule.cron, schedule.zone, now - LATE_SECONDS) <= now
        with self._store.transaction():
            sql = "UPDATE run_schedules SET due = ? WHERE id = ? AND due = ?"
            is_ours = self._store.execute(sql, following, schedule.id, schedule.due)
            if is_ours and (is_on_time or schedule.missed == "run"):
                self._ledger.insert(schedule.spec, schedule.id)

    def _select(self, condition: str, value: object) -> builtins.list[Schedule]:
        rows = self._store.query(f"SELECT * FROM run_schedules WHERE {condition} ORDER BY due", value)
        return [Schedule.model_validate(row | {"spec": parse_spec(row["spec"])}) for row in rows]


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UsageError(f"{name!r} is not a time zone. Give one such as Europe/Paris or UTC.") from error


def next_firing(cron: str, zone: str, after: float) -> float:
    """The next time that a cron expression matches, by the wall clock.

    When clocks change, a time that occurs twice fires once, and one that is skipped fires an hour later.
    """
    require("queue", "croniter")
    from croniter import CroniterError, croniter

    timezone = find_zone(zone)
    advice = 'Give five fields, as in "0 3 * * mon-fri", or @hourly, @daily, @weekly or @monthly.'
    if len(cron.split()) != 5 and not cron.startswith("@"):
        raise UsageError(f"{cron!r} is not a cron expression. {advice}")
    try:
        times = croniter(cron, _earliest_local_time(after, timezone))
        while (at := times.get_next(datetime).replace(tzinfo=timezone).timestamp()) <= after:
            pass
    except (CroniterError, ValueError) as error:
        raise UsageError(f"{cron!r} names no time: {error}. {advice}") from error
    return float(at)


def _earliest_local_time(at: float, timezone: ZoneInfo) -> datetime:
    """The local time, ignoring a forward clock change in the last day, as a skipped time may be due."""
    now, yesterday = (datetime.fromtimestamp(it, timezone).replace(tzinfo=None) for it in (at, at - 86_400))
    return min(now, yesterday + timedelta(days=1))
