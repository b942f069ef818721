"""The Python client against the running service, and against servers that are something else."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_tui.core.signals import Delta
from agent_tui.errors import UsageError
from agent_tui.models.scripted import call, say
from agent_tui.remote import Client, Connection, Run, ServiceError, Unreachable
from agent_tui.remote.address import Address
from agent_tui_sessions.events import BaseEvent, Note, UserMessage
from agent_tui_sessions.records import Answer
from tests.support.canned import canned, frames
from tests.support.service import Held, serving

WRITE = call("write_file", path="notes.txt", content="héllo\n")
END = {"type": "end", "reason": "finished"}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("agent_tui.remote.stream.FIRST_PAUSE_SECONDS", 0.01)


def message(seq, text="hi"):
    return {"type": "user_message", "seq": seq, "text": text}


async def test_a_run_is_created_approved_followed_resumed_and_fetched(repo, monkeypatch):
    monkeypatch.setattr("agent_tui.remote.client.PAGE", 1)
    with serving(repo, [WRITE, say("One\u2028line.")], limits={"budget": {"usd": 5.0}}) as service:
        async with Client(service.url, service.key) as client:
            assert [it.name for it in await client.repositories()] == ["sample"]
            choices = {"mode": "ask", "max_cost": 1.0, "idempotency_key": "once"}
            run = await client.create("sample", "Take notes.", **choices)
            assert (await client.create("sample", "Take notes.", **choices)).id == run.id
            assert (await client.wait(run.id)).status == "waiting"
            [approval] = await client.approvals(run.id)
            await client.decide(run.id, approval.request.seq, Answer(approved=True))
            ended = await client.wait(run.id)
            assert (ended.status, ended.result["answer"]) == ("done", "One\u2028line.")

            log = await client.log(run.id)
            followed = [update async for update in client.follow(run.id, after=2)]
            assert (
                [it for it in followed if isinstance(it, BaseEvent)] == log[2:] == await client.log(run.id, 2)
            )
            assert followed[-1].status == "done"
            subprocess.run(["git", "apply"], input=await client.patch(run.id), cwd=repo.path, check=True)
            assert repo.read("notes.txt").decode() == "héllo\n"
            assert b"Take notes." in await client.export(run.id)

            await client.resume(run.id, "And more.")
            assert (await client.wait(run.id)).result["answer"] == "Finished."
            other = await client.create("sample", "Another.", max_cost=1.0)
            assert [it.id async for it in client.runs()] == [other.id, run.id]
            account = await client.me()
            assert account.user == "alice" and account.budget.spent_usd > 0


async def test_steering_streams_and_cancelling(repo):
    first, second = Held(call("glob", pattern="*")), Held(say("Word by word."))
    with serving(repo, [first, second, Held(say())]) as service:
        async with Client(service.url, service.key) as client:
            run = await client.create("sample", "Look around.")
            first.wait_until_asked()
            streamed = ""
            async for update in client.follow(run.id):
                if isinstance(update, Run) and not service.model.requests[1:]:
                    await client.steer(run.id, "Be brief.")
                    first.release()
                    second.release()
                elif isinstance(update, Delta):
                    streamed += update.text
            assert streamed == "Word by word."
            assert "Be brief." in [it.text for it in await client.log(run.id) if isinstance(it, UserMessage)]
            await client.resume(run.id, "Again.")
            await client.cancel(run.id)
            assert (await client.wait(run.id)).status == "cancelled"


async def test_refusals_carry_the_services_code_and_words(repo):
    with serving(repo) as service:
        run_id = service.create()
        service.wait(run_id)
        async with Client(service.url, service.key) as own, Client(service.url, "atk_wrong") as stranger:
            for request, code, status in (
                (stranger.me(), "unauthorized", 401),
                (own.get("../me"), "not_found", 404),
                (own.steer(run_id, "More."), "conflict", 409),
                (own.create("sample", "Go.", sandbox="local"), "invalid", 422),
                (anext(own.follow("missing")), "not_found", 404),
            ):
                with pytest.raises(ServiceError, match=r"\w+ \w+") as refused:
                    await request
                assert (refused.value.code, refused.value.status) == (code, status)


async def test_a_broken_stream_goes_on_from_its_last_event_and_passes_over_what_is_new():
    unknown = [{"type": "sparkle"}, {"type": "levitated", "seq": 2}, {"type": "heartbeat"}]
    answers = frames(message(1), *unknown), (502, {}, "<h1>Bad gateway"), frames(message(3, "a\u2028b"), END)
    with canned(*answers) as (url, asked):
        async with Client(url, "token") as client:
            first, second, lost, still_lost, back, third = [update async for update in client.follow("id")]
    assert [re.search(r"after=(\d+)", path)[1] for path in asked] == ["0", "2", "2"]
    assert (first.seq, type(second), second.seq, third.text) == (1, Note, 2, "a\u2028b")
    assert not lost.online and "HTTP 502" in still_lost.problem and back == Connection(online=True)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, {}, "<html>"), "does not seem to be an agent-tui service"),
        ((404, {}, "[]"), "HTTP 404"),
        ((307, {"Location": "/elsewhere"}, ""), "points to /elsewhere"),
        ((403, {}, r'{"error": {"code": "x", "message": "no\u001b[2J"}}'), r"no\\x1b\[2J"),
        (frames(message(1), message(3)), "left out event 2"),
        (frames({"type": "end", "reason": "unauthorized"}), "revoked"),
    ],
)
async def test_what_is_no_sound_service_is_named_and_not_asked_again(answer, words):
    with canned(answer) as (url, asked):
        async with Client(url, "token") as client:
            with pytest.raises(ServiceError, match=words):
                await client.wait("id")
    assert len(asked) == 1


async def test_a_service_that_stays_away_is_given_up(closed_address):
    async with Client(closed_address, "token") as client:
        with pytest.raises(Unreachable, match="nothing answers"):
            async for update in client.follow("id", patience=0.03):
                assert not update.online


@pytest.mark.parametrize(
    ("text", "url", "is_exposed", "run_id"),
    [
        (" http://LOCALHOST:8000/ ", "http://localhost:8000", False, None),
        ("http://[::1]/v1", "http://[::1]", False, None),
        ("https://example.org/agents/#/runs/abc/changes", "https://example.org/agents", False, "abc"),
        ("http://127.0.0.1.example.org", "http://127.0.0.1.example.org", True, None),
    ],
)
def test_addresses_are_tidied(text, url, is_exposed, run_id):
    address = Address.parse(text)
    assert (address.url, address.is_exposed, address.run_id) == (url, is_exposed, run_id)


@pytest.mark.parametrize(
    "text",
    [
        "secret",
        "ftp://h",
        "http://",
        "http://h:secret",
        "http://u:secret@h",
        "http://h?t=secret",
        "http://a b",
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(text):
    with pytest.raises(UsageError, match="Give the address") as refused:
        Address.parse(text)
    assert "secret" not in str(refused.value)


def test_the_manuals_example_runs(repo):
    manual = (Path(__file__).parents[3] / "docs" / "python-api.md").read_text()
    example = re.search(r"## The service client\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    with serving(repo, [WRITE, say("Noted.")]) as service:
        program = example.replace("https://agents.example.org", service.url).replace('"shop"', '"sample"')
        ran = subprocess.run(
            [sys.executable, "-c", program],
            env={"AGENT_TUI_TOKEN": service.key},
            capture_output=True,
            text=True,
        )
    assert "done" in ran.stdout and "+++ b/notes.txt" in ran.stdout, ran.stderr
