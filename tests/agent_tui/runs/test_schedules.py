from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from threading import Barrier

import pytest

from agent_tui.errors import UsageError
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import NoSuchRun, RunSpec
from agent_tui.runs.schedules import Schedules, next_firing

SPEC = RunSpec(repository="/srv/shop", prompt="Update the dependencies.")


def at(text):
    return datetime.fromisoformat(text).timestamp()


def test_several_hosts_fire_a_schedule_once(any_ledger, monkeypatch):
    schedule = Schedules(any_ledger).add(SPEC, "0 3 * * *", "UTC")
    monkeypatch.setattr(type(any_ledger.store), "now", lambda _: schedule.due + 1)
    all_have_seen_it = Barrier(3, timeout=60)
    select = Schedules._select

    def select_together(*arguments):
        found = select(*arguments)
        all_have_seen_it.wait()
        return found

    def host(_):
        with closing(any_ledger.store.reopened()) as store:
            Schedules(Ledger(store)).fire_due()

    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as hosts:
        patch.setattr(Schedules, "_select", select_together)
        list(hosts.map(host, range(3)))

    assert [(run.schedule, run.spec) for run in any_ledger.list()] == [(schedule.id, SPEC)]
    assert Schedules(any_ledger).list()[0].due == schedule.due + 86_400


@pytest.mark.parametrize(
    ("missed", "late", "runs"),
    [("run", 3.5 * 86_400, 1), ("skip", 3.5 * 86_400, 0), ("skip", 3 * 86_400 + 60, 1), ("run", -1, 0)],
)
def test_missed_firings_give_one_run_or_none(ledger, monkeypatch, missed, late, runs):
    schedules = Schedules(ledger)
    schedule = schedules.add(SPEC, "@daily", "UTC", missed)
    monkeypatch.setattr(ledger.store, "now", lambda: schedule.due + late)

    schedules.fire_due()
    schedules.fire_due()

    assert len(ledger.list()) == runs
    assert schedules.list()[0].due > ledger.store.now()


def test_a_cancelled_schedule_fires_no_more(ledger, monkeypatch):
    schedules = Schedules(ledger)
    schedule = schedules.add(SPEC, "* * * * *", "UTC")
    schedules.cancel(schedule.id)
    monkeypatch.setattr(ledger.store, "now", lambda: schedule.due + 1)

    schedules.fire_due()

    assert ledger.list() == []
    with pytest.raises(NoSuchRun):
        schedules.cancel(schedule.id)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("2030-03-30T12:00+01:00", "2030-03-31T03:30+02:00"),  # 02:30 is skipped that night
        ("2030-03-31T03:25+02:00", "2030-03-31T03:30+02:00"),  # which is how `--missed skip` asks
        ("2030-03-31T03:30+02:00", "2030-04-01T02:30+02:00"),
        ("2030-10-26T12:00+02:00", "2030-10-27T02:30+02:00"),
        ("2030-10-27T02:30+02:00", "2030-10-28T02:30+01:00"),  # and here it comes twice
        ("2030-10-27T02:10+01:00", "2030-10-28T02:30+01:00"),
    ],
)
def test_a_change_of_clocks_neither_drops_nor_doubles_a_firing(after, expected):
    assert next_firing("30 2 * * *", "Europe/Paris", at(after)) == at(expected)


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("every day", "UTC", "five fields"),
        ("* * * * * *", "UTC", "five fields"),
        ("61 * * * *", "UTC", "names no time"),
        ("0 0 31 2 *", "UTC", "names no time"),
        ("@reboot", "UTC", "names no time"),
        ("@daily", "Paris", "not a time zone"),
    ],
)
def test_a_bad_schedule_is_refused(ledger, cron, zone, message):
    with pytest.raises(UsageError, match=message):
        Schedules(ledger).add(SPEC, cron, zone)


def test_a_zone_that_this_machine_lacks_holds_up_no_other_schedule(ledger):
    schedules = Schedules(ledger)
    odd, usual = (schedules.add(SPEC, "@daily", "UTC") for _ in range(2))
    ledger.store.execute("UPDATE run_schedules SET due = 0")
    ledger.store.execute("UPDATE run_schedules SET zone = 'Mars/Olympus' WHERE id = ?", odd.id)

    [problem] = schedules.fire_due()

    assert "'Mars/Olympus' is not a time zone" in problem
    assert [run.schedule for run in ledger.list()] == [usual.id]
