"""Real worker processes, each with a data folder of its own, on real Redis and PostgreSQL."""

import json
import os
import signal
from contextlib import suppress

import pytest

from agent_tui.runs.broker import celery_app, dispatch, queue_name
from agent_tui.runs.celery_worker import celery_consumer
from agent_tui.runs.follow import wait_until_settled
from agent_tui.runs.host import Host
from agent_tui.runs.ledger import Ledger
from agent_tui_sessions.events import ToolFinished
from tests.support.collector import collecting
from tests.support.command_line import wait_until
from tests.support.obedient import commands
from tests.support.runs import hosting, logged, spec_for
from tests.support.service import serving


@pytest.fixture
def ledger(shared_store):
    return Ledger(shared_store)


def start(workers, name, *arguments, **options):
    return workers.start(name, *arguments, module="tests.support.obedient", **options)


def ended(ledger, run):
    wait_until(lambda: ledger.get(run.id).has_ended)
    return ledger.get(run.id)


def is_alive(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def test_a_killed_and_then_a_stalled_worker_lose_and_repeat_no_step(ledger, workers, repo, tmp_path):
    ran = tmp_path / "ran"
    ran.touch()

    def step(number, then=""):
        return f"echo {number} | tee -a work >> {ran}{then}"

    def hang(name):
        return (
            f"; echo $$ > {tmp_path}/{name}.new; mv {tmp_path}/{name}.new {tmp_path}/{name}; exec sleep 600"
        )

    prompt = commands(step(1), step(2, hang("killed")), step(3), step(4, hang("stalled")), step(5))
    run = ledger.add(spec_for(repo, prompt))
    first = start(workers, "first", "--lease", "2")
    wait_until((tmp_path / "killed").exists)
    first.kill()
    second = start(workers, "second", "--lease", "2")
    wait_until((tmp_path / "stalled").exists)
    second.send_signal(signal.SIGSTOP)
    third = start(workers, "third")
    run = ended(ledger, run)
    events = ledger.store.events(run.id)

    second.send_signal(signal.SIGCONT)
    wait_until(lambda: not is_alive(int((tmp_path / "stalled").read_text())))
    wait_until(lambda: not workers.worktrees("second"))
    for worker in (second, third):
        worker.terminate()

    assert (second.wait(60), third.wait(60)) == (0, 0)
    assert (run.status, ran.read_text().split()) == ("done", ["1", "2", "3", "4", "5"])
    assert [it.outcome for it in logged(ledger, run, ToolFinished)] == [
        "ok",
        "unknown",
        "ok",
        "unknown",
        "ok",
    ]
    assert repo.git("show", f"{run.branch}:work").split() == ["1", "3", "5"]
    assert (ledger.get(run.id), ledger.store.events(run.id)) == (run, events)
    assert len(repo.git("reflog", run.branch).splitlines()) == 1


def test_doubled_stray_and_lost_messages_and_a_restart_of_redis_do_no_harm(
    ledger, workers, redis, repo, tmp_path
):
    ran, queue = tmp_path / "ran", queue_name("default")
    told, untold = (spec_for(repo, commands(f"echo {name} >> {ran}")) for name in ("told", "untold"))
    told = ledger.add(told)
    assert all(dispatch(redis.url, run_id) for run_id in (told.id, told.id, "0123456789ab"))
    assert json.loads(redis.client().lindex(queue, 0))["content-type"] == "application/json"

    worker = start(workers, "only")
    assert ended(ledger, told).attempts == 1
    wait_until(lambda: not redis.client().llen(queue))
    redis.stop()
    untold = ledger.add(untold)
    assert not dispatch(redis.url, untold.id)
    assert ended(ledger, untold).status == "done"
    redis.start()
    assert dispatch(redis.url, told.id)
    wait_until(lambda: not redis.client().llen(queue))
    worker.terminate()

    assert (worker.wait(60), ran.read_text().split()) == (0, ["told", "untold"])
    assert "Traceback" not in workers.log("only")


def test_a_service_follows_and_answers_a_workers_run_whose_spans_arrive(
    ledger, workers, redis, repo, store_url, monkeypatch
):
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    with collecting() as collector, serving(repo, settings={"mode": "ask"}, broker=redis.url) as service:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
        worker = start(workers, "only", environment=variables)
        run_id = service.create(commands("echo one > a"))
        frames = []
        with service.stream(run_id) as stream:
            for frame in stream:
                frames.append(frame)
                if frame["type"] == "approval_requested":
                    assert service.decide(run_id).is_success
        worker.terminate()
        assert worker.wait(60) == 0

    assert [it["seq"] for it in frames if "seq" in it] == [it.seq for it in ledger.store.events(run_id)]
    assert (frames[-2]["run"]["status"], frames[-1]["reason"]) == ("done", "finished")
    assert b"+one" in ledger.patch(run_id)
    assert "execute_tool shell" in [span.name for span in collector.spans]


async def test_a_message_starts_its_run_without_waiting_for_the_next_look(ledger, redis, repo, monkeypatch):
    monkeypatch.setattr(Host, "_take_due", lambda _: None)
    run = ledger.add(spec_for(repo))
    async with hosting(ledger) as host, celery_consumer(celery_app(redis.url), host):
        dispatch(redis.url, run.id)
        assert (await wait_until_settled(ledger, run.id)).status == "done"
