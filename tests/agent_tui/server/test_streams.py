import asyncio
import json

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from agent_tui.models.scripted import call, say
from agent_tui.runs.ledger import Ledger
from agent_tui.server import streams
from agent_tui.server import streams as frames
from agent_tui.server.auth import Caller
from agent_tui.server.config import ServerConfig
from agent_tui.server.service import Service
from tests.support.command_line import wait_until
from tests.support.runs import spec_for
from tests.support.service import Held, bearer, serving


def socket(service, run_id, query="", **options):
    options.setdefault("additional_headers", bearer(service.key))
    url = f"{service.url.replace('http', 'ws')}/v1/runs/{run_id}/socket{query}"
    return connect(url, proxy=None, open_timeout=60, **options)


def stored(received):
    return [frame for frame in received if "seq" in frame]


def read_until(received, kind):
    return next(frame for frame in received if frame["type"] == kind)


def test_both_streams_carry_each_event_once_with_live_text_and_resume_from_a_seq(repo):
    held = Held(call("shell", command="echo hi"))
    with serving(repo, [held, say("One\u2028line done.")]) as service:
        run_id = service.create()
        held.wait_until_asked()
        with service.stream(run_id) as sse, socket(service, run_id) as ws:
            early = [next(sse)], [json.loads(ws.recv())]
            held.release()
            by_sse, by_socket = [*early[0], *sse], [*early[1], *map(json.loads, ws)]
        log = service.log(run_id)

        for received in (by_sse, by_socket):
            assert stored(received) == log
            assert "".join(it["text"] for it in received if it["type"] == "delta") == "One\u2028line done."
            assert [it["run"]["status"] for it in received if it["type"] == "run"] == ["running", "done"]
            assert received[-1] == {"type": "end", "reason": "finished"}
            for frame in received:
                frames.Frame.model_validate(frame)

        with service.stream(run_id, after=2) as sse, socket(service, run_id, "?after=2") as ws:
            assert stored(sse) == stored(map(json.loads, ws)) == log[2:]
        text = service.client.get(f"/v1/runs/{run_id}/events?after=1", headers={"Last-Event-ID": "3"}).text
        assert text.startswith("id: 4\ndata: {")


def test_a_stream_that_stays_beats_spans_a_resume_and_ends_with_its_key(repo, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(streams, "RECHECK_SECONDS", 0.02)
    with serving(repo) as service:
        run_id = service.create()
        with service.stream(run_id, stay=True) as sse, socket(service, run_id, "?stay=true") as ws:
            service.wait(run_id, "done")
            read_until(sse, "turn_ended")
            read_until(sse, "heartbeat")
            service.client.post(f"/v1/runs/{run_id}/resume", json={"prompt": "Again."})
            assert read_until(sse, "user_message")["text"] == "Again."
            service.keys.revoke(service.key)
            assert [*sse][-1] == json.loads([*ws][-1]) == {"type": "end", "reason": "unauthorized"}


def test_a_socket_is_guarded_as_a_route_is(repo, home):
    with serving(repo, [Held(say())], limits={"streams": 1}) as service:
        run_id = service.create()
        refusals = [
            (401, run_id, "", {"additional_headers": {}}),
            (404, run_id, "", {"additional_headers": bearer(service.key_for("bob"))}),
            (404, f"{run_id}/more", "", {}),
            (403, run_id, "", {"origin": "https://example.org"}),
            (422, run_id, "?after=-1", {}),
        ]
        for status, target, query, options in refusals:
            with pytest.raises(InvalidStatus) as refused, socket(service, target, query, **options):
                pass
            assert refused.value.response.status_code == status
            assert "error" in json.loads(refused.value.response.body)

        as_a_browser = {"additional_headers": {}, "subprotocols": ["agent-tui.v1", f"bearer.{service.key}"]}
        with socket(service, run_id, origin=service.url, **as_a_browser) as ws:
            assert ws.subprotocol == "agent-tui.v1"
            assert (
                service.client.get(f"/v1/runs/{run_id}/events").json()["error"]["code"] == "too_many_streams"
            )
            ws.send("x" * 2000)
            with pytest.raises(ConnectionClosedError, match="1009"):
                list(ws)

        operator = bearer(service.key_for("operator"))

        def is_free():
            return "agent_tui_streams 0.0" in service.client.get("/metrics", headers=operator).text

        wait_until(is_free)
        with service.stream(run_id) as sse:
            next(sse)
        wait_until(is_free)
    assert not (home / "logs" / "agent-tui.log").exists()


async def test_a_reader_that_stalls_is_cut_off_with_nothing_read_ahead(repo, store, monkeypatch):
    monkeypatch.setattr(streams, "STALL_SECONDS", 0.05)
    ledger = Ledger(store)
    service = Service(ServerConfig(), ledger, wake=print)
    caller = Caller("alice", service.keys.create("alice")[0].id)
    subscription = streams.Subscription(caller, ledger.add(spec_for(repo)).id, 0, stay=True)
    offered = []

    async def stall(frame):
        offered.append(frame)
        await asyncio.Event().wait()

    assert not await service.streams.serve(subscription, stall, asyncio.Event().wait())
    assert len(offered) == 1
