from agent_tui.extensions.tool_usage import MAX_LIST_CHARACTERS, SUGGESTION, WARNING
from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.history.export.bundle import import_session
from agent_tui.history.export.session_export import export_session
from agent_tui.history.undo import History
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import Briefed, Note
from tests.support.custom_tools import add_many
from tests.support.engines import logged, opened, run_turn, together
from tests.support.logs import tool_totals

READ = call("read_file", path="README.md")
MISREADS = [call("read_file", path=f"missing-{number}") for number in range(4)]
OTHER_MODEL = "openai/gpt-4o-mini"
TWINS = {"mcp__a__forecast": "Gives the weather.", "mcp__b__forecast": "Gives the weather."}


def totals(store):
    return {(it.model, it.tool): (it.calls, it.failures) for it in tool_totals(store)}


def notes(engine, topic):
    return [note.text for note in logged(engine, Note) if note.topic == topic]


async def talk(repo, *prompts, replies=(), session=None, **settings):
    """With some 300 tools to load."""
    async with opened(repo, replies, session, **settings) as engine:
        add_many(engine.parts.tool_env.registry, **TWINS, mcp__a__translate="Puts text into French.")
        for prompt in prompts:
            engine.send(prompt)
            assert await engine.wait() == "done"
    return engine


def ranked(engine):
    return engine.model.requests[0].messages[0].text.partition("likeliest first: ")[2].partition("\n")[0]


async def test_calls_are_counted_by_model_and_a_sub_agents_too(repo, store, home):
    (home / "roles").mkdir()
    (home / "roles" / "small.md").write_text(f"---\ndescription: Small.\nmodel: {OTHER_MODEL}\n---\nLook.")
    commands = [call("shell", command="exit 3"), call("shell", command="rm README.md"), call("invented")]
    script = [together(READ, MISREADS[0], *commands), call("delegate", task="Look.", role="small"), READ]
    await run_turn(repo, script, deny=["shell(rm *)"])
    assert totals(store) == {
        ("openai/gpt-4o", "read_file"): (2, 1),
        ("openai/gpt-4o", "shell"): (1, 0),
        ("openai/gpt-4o", "delegate"): (1, 0),
        (OTHER_MODEL, "read_file"): (1, 0),
    }
    assert all(it.mean_seconds > 0 for it in tool_totals(store))


async def test_a_copy_adds_only_its_own_calls_and_a_deleted_session_takes_its_share(repo, store, tmp_path):
    async with opened(repo, [MISREADS[0]]) as engine:
        engine.send("Read.")
        await engine.wait()
        fork = History(engine.parts.journal, engine.checkpoints).fork()
    await run_turn(repo, [READ], session=fork)
    assert list(totals(store).values()) == [(2, 1)]
    export_session(store, store.find(engine.id), tmp_path / "session.zip")
    delete_sessions(store, [store.find(engine.id)])
    assert list(totals(store).values()) == [(1, 0)]
    import_session(store, repo.workspace, tmp_path / "session.zip")
    assert list(totals(store).values()) == [(1, 0)]


async def test_each_conversation_with_that_model_is_warned_once_of_a_failing_tool(repo):
    first = await run_turn(repo, MISREADS)
    warned = ["read_file keeps failing" in repr(request.messages) for request in first.model.requests]
    assert warned == [False, False, False, True, True]
    resumed = await run_turn(repo, [MISREADS[0]], session=first.id)
    assert len(notes(resumed, WARNING)) == 1

    later = await run_turn(repo)
    (request,) = later.model.requests
    assert "5 of its last 5 calls" in repr(request.messages)
    assert notes(await run_turn(repo, model=OTHER_MODEL), WARNING) == []


async def test_the_prompt_lists_the_best_of_hundreds_within_a_fixed_size(repo):
    engine = await talk(repo, "What is the weather like?")
    assert ranked(engine).startswith("mcp__a__forecast, mcp__b__forecast, mcp__shop")
    assert ranked(engine).endswith("more to search")
    assert len(ranked(engine)) < MAX_LIST_CHARACTERS + 30
    assert notes(engine, SUGGESTION) == []
    assert len(engine.model.requests) == 1


async def test_a_failing_tool_drops_in_later_sessions_while_its_own_prompt_stays(repo):
    failures = together(*(call("mcp__a__forecast", fail=number) for number in (1, 2, 3)))
    first = await talk(repo, "The weather?", "And tomorrow's weather?", replies=[failures])
    resumed = await talk(repo, "The weather again?", session=first.id)
    assert len(logged(resumed, Briefed)) == 1

    script = [call("get_tool_schema", name="weather"), call("get_tool_schema", name="mcp__a__forecast")]
    later = await talk(repo, "The weather?", replies=script)
    assert ranked(later).startswith("mcp__b__forecast, mcp__a__forecast")
    assert later.state.steps[1].finished.text.splitlines()[1].startswith("- mcp__b__forecast")
    assert ["keeps failing" in repr(it.messages) for it in later.model.requests] == [False, False, True]
    assert ranked(await talk(repo, "The weather?", model=OTHER_MODEL)).startswith("mcp__a__forecast")


async def test_a_later_message_brings_one_note_of_tools_that_the_prompt_left_out(repo):
    engine = await talk(repo, "Hello.", "Say it in French.", "More French.", replies=[say("Hello.")])
    (note,) = notes(engine, SUGGESTION)
    assert note.endswith(": mcp__a__translate")
    assert note in engine.model.requests[1].messages[-1].text
    assert len(logged(engine, Briefed)) == 1


async def test_built_in_tools_are_put_forward_only_when_they_suit(repo):
    assert ranked(await run_turn(repo, prompt="Commit this.")).startswith("git_commit")
    assert ranked(await run_turn(repo, prompt="Hello.")) == ""
