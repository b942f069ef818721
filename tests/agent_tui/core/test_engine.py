import asyncio
import json
from datetime import date
from itertools import pairwise

import pytest

from agent_tui.core.context import View
from agent_tui.core.signals import Delta
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Reply
from agent_tui.models.scripted import call, say
from agent_tui_sessions.errors import SessionBusy
from agent_tui_sessions.events import BaseEvent, ModelResponse, Note, TurnEnded, UserMessage
from agent_tui_sessions.state import branch
from tests.support.engines import logged, make_launcher, opened, run_turn

PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20


def texts(request):
    return [message.text for message in request.messages[1:]]


async def test_the_prompt_describes_the_surroundings_and_the_first_request_is_small(repo):
    repo.write({"src/a.py": ""})
    [request] = (await run_turn(repo)).model.requests
    system = request.messages[0].text
    assert all(fact in system for fact in (str(repo.path), "Branch: main", "src/", "unsandboxed", "Verify"))
    assert len(system) + len(json.dumps(request.tools)) < 10_000


async def test_each_request_extends_the_last_across_turns_and_restarts(repo):
    first = await run_turn(repo, [call("shell", command="touch a"), call("shell", command="git add a")])
    repo.commit({"b": ""})
    later = await run_turn(repo, session=first.id)
    requests = first.model.requests + later.model.requests
    for before, after in pairwise(requests):
        assert after.messages[: len(before.messages)] == before.messages
        assert after.tools == before.tools


async def test_the_log_reproduces_exactly_what_was_sent(repo):
    async with opened(repo, mode="auto") as engine:
        engine.model.replies.append(lambda _: engine.send("And this.") or call("glob", pattern="*"))
        engine.send("Go.")
        await engine.wait()
    for request, response in zip(engine.model.requests, logged(engine, ModelResponse), strict=True):
        before = branch(engine.state.log, response.seq - 1)
        assert View.of(before, engine.store.blob).messages == request.messages


async def test_a_message_sent_meanwhile_steers_and_a_queued_one_waits(repo):
    def user_types(_):
        engine.queue("Afterwards.")
        engine.send("Sooner.")
        assert engine.waiting == ["Sooner.", "Afterwards."]
        return say("One.")

    async with opened(repo, [user_types, say("Two."), say("Three.")]) as engine:
        engine.send("Go.")
        await engine.wait()
    assert texts(engine.model.requests[-1]) == ["Go.", "One.", "Sooner.", "Two.", "Afterwards."]
    assert [it.steering for it in logged(engine, UserMessage)] == [False, True, False]
    assert len(logged(engine, TurnEnded)) == 2


async def test_an_interruption_gives_back_what_was_waiting(repo):
    async with opened(repo) as engine:
        engine.send("Go.")
        engine.queue("Later.")
        engine.cancel()
        await engine.wait()
        assert engine.take_waiting() == ["Later."]
        assert not engine.waiting


async def test_an_interrupted_reply_is_kept_with_an_estimated_cost(repo):
    async with opened(repo, [say("word " * 100_000)]) as engine:
        items = engine.subscribe()
        engine.send("Go.")
        async for item in items:
            if isinstance(item, Delta):
                break
        engine.cancel()
        await engine.wait()
        engine.carry_on()
        assert await engine.wait() == "done"
    partial = logged(engine, ModelResponse)[0]
    assert (partial.finish, partial.charge.estimated) == ("interrupted", True)
    assert partial.text.startswith("word")
    assert partial.charge.cost_usd > 0
    assert engine.model.requests[-1].messages[-1].role == "user"


async def test_a_reply_cut_by_the_output_limit_is_continued_but_not_for_ever(repo):
    cut = Reply(text="and so", finish="length")
    assert (await run_turn(repo, [cut, say("on.")])).state.status == "done"
    endless = await run_turn(repo, [cut] * 20)
    assert "output limit" in endless.error


async def test_a_subscriber_gets_the_past_then_the_present_each_event_once(repo):
    first = await run_turn(repo)
    async with opened(repo, session=first.id) as engine:
        items = engine.subscribe(after_seq=2)
        engine.send("More.")
        await engine.wait()
    events = [item async for item in items if isinstance(item, BaseEvent)]
    assert events == engine.store.events(engine.id, after_seq=2)


async def test_a_session_in_which_nothing_was_said_is_not_kept(repo):
    async with opened(repo) as engine:
        engine.set_mode("plan")
    assert engine.store.sessions() == []


async def test_all_that_a_run_stores_is_private(repo, home):
    await run_turn(repo, [call("shell", command="echo words | tee made.txt")])
    assert [path for path in home.rglob("*") if path.stat().st_mode & 0o077] == []


async def test_a_second_process_on_the_session_is_refused(repo):
    first = await run_turn(repo)
    async with opened(repo, session=first.id):
        with pytest.raises(SessionBusy):
            await make_launcher(repo).open(first.id)


async def test_the_model_is_told_once_which_files_changed_meanwhile(repo):
    first = await run_turn(repo)
    repo.write({"README.md": "# Mine\n"})
    await run_turn(repo, session=first.id)
    last = await run_turn(repo, session=first.id)
    assert ["README.md" in note.text for note in logged(last, Note)] == [True]


async def test_a_session_resumed_days_later_is_told_the_date_once(repo, store):
    first = await run_turn(repo)
    store.db.execute("UPDATE events SET body = json_set(body, '$.at', json_extract(body, '$.at') - 700000)")
    await run_turn(repo, session=first.id)
    last = await run_turn(repo, session=first.id)
    assert [note.text for note in logged(last, Note)] == [f"Today is {date.today()}."]


async def test_a_filtered_reply_fails_the_turn_which_can_still_be_carried_on(repo):
    stopped = await run_turn(repo, [Reply(text="Half", finish="content_filter")])
    assert "content filter" in stopped.error
    later = await run_turn(repo, prompt=None, session=stopped.id)
    assert (later.state.status, later.model.requests[0].messages[-1].role) == ("done", "user")


async def test_a_session_follows_its_moved_plain_folder(repo, tmp_path):
    repo.path.joinpath(".git").rename(tmp_path / "no longer git")
    first = await run_turn(repo, [call("shell", command="touch made")])
    repo.path = repo.path.rename(tmp_path / "moved")
    later = await run_turn(repo, [call("shell", command="rm made")], session=first.id)
    assert later.state.status == "done"
    assert f"Workspace: {repo.path}" in later.model.requests[0].messages[0].text
    assert later.store.find(first.id).workspace == str(repo.path)


async def test_a_full_store_stops_the_run_before_anything_goes_unrecorded(repo):
    def fill_the_disk(_):
        pages = engine.store.db.execute("PRAGMA page_count").fetchone()[0]
        engine.store.db.execute(f"PRAGMA max_page_count = {pages}")
        return call("shell", command="touch ran # " + "x" * 50_000)

    async with opened(repo, [fill_the_disk], mode="auto") as engine:
        engine.send("Go.")
        assert await engine.wait() == "failed"
    assert "disk space" in engine.error
    assert not repo.has("ran")
    assert (await run_turn(repo, prompt=None, session=engine.id)).state.status == "done"


async def test_the_users_own_command_is_shown_to_the_model(repo):
    async with opened(repo) as engine:
        shown = []
        assert await engine.run_user_command("echo mine; exit 3", shown.append) == "mine\n[exit code 3]"
        engine.send("See?")
        await engine.wait()
    assert "".join(shown) == "mine\n"
    assert "$ echo mine" in texts(engine.model.requests[0])[0]


async def test_the_users_own_command_can_be_stopped(repo):
    async with opened(repo) as engine:
        started = asyncio.Event()
        running = asyncio.create_task(engine.run_user_command("echo; sleep 600", lambda _: started.set()))
        await started.wait()
        running.cancel()
        await asyncio.wait([running])
    assert running.cancelled()


async def test_attached_text_and_images_reach_the_model(repo):
    repo.write({"my notes.txt": "café".encode("utf-16"), "shot.png": PNG})
    async with opened(repo) as engine:
        engine.send("Look.", [repo.path / "my notes.txt", repo.path / "shot.png"])
        await engine.wait()
    message = engine.model.requests[0].messages[1]
    assert "café" in message.text
    assert [(image.media_type, image.data) for image in message.images] == [("image/png", PNG)]


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        (".env", "TOKEN=abc123def456", "hidden"),
        ("a.bin", b"\0\1", "neither text"),
        ("big.txt", "x" * 300_000, "256 kB"),
        ("big.png", PNG * 200_000, "3.75 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_what_cannot_be_attached_is_refused_before_the_turn(repo, name, content, why):
    repo.write({name: content})
    async with opened(repo) as engine:
        with pytest.raises(UsageError, match=why):
            engine.send("Look.", [repo.path / name])
    assert not engine.state.log
