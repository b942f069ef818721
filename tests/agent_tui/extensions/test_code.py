import threading

import pytest

from agent_tui.extensions.code import edit_checks, extension
from agent_tui.models.scripted import call, say
from agent_tui_sandboxes.code_index import builder, index, saved_map
from agent_tui_sessions.events import Note, ToolFinished
from tests.support.engines import logged, opened, run_turn, until

HEADING = "Most used definitions"
MANY = {
    f"part{number}.py": "".join(f"def task_{number}_{it}(): pass\n" for it in range(8))
    for number in range(20)
}


@pytest.fixture(autouse=True)
def long_map_wait(monkeypatch):
    monkeypatch.setattr(extension, "MAP_SECONDS", 60)


def results(engine):
    return [event.text for event in logged(engine, ToolFinished)]


def map_in(request):
    _, heading, rest = request.messages[0].text.partition(HEADING)
    return heading + rest.partition("\n\n")[0]


def write(path, content="x = 1\n"):
    return call("write_file", path=path, content=content)


async def test_the_tools_see_what_a_command_has_written(repo):
    replies = [call("find_symbol", name="ship"), call("shell", command="echo 'def ship(): pass' > a.py")]
    before, _, after = results(await run_turn(repo, [*replies, call("find_symbol", name="ship")]))
    assert before.startswith("No definition") and after.startswith("a.py:1 function ship")


async def test_a_sub_agent_borrows_the_index_and_leaves_it_open(repo, monkeypatch):
    repo.commit({"a.py": "def ship(): pass\n"})
    made = []
    monkeypatch.setattr(index, "Builder", lambda *given: made.append(builder.Builder(*given)) or made[-1])
    find = [call("find_symbol", name="ship") for _ in range(2)]
    engine = await run_turn(repo, [call("delegate", task="Find it."), find[0], say("Found."), find[1]])
    answers = [engine.model.requests[number].messages[-1].text for number in (2, 4)]
    assert all(answer.startswith("a.py:1 function ship") for answer in answers) and len(made) == 1


async def test_a_deny_rule_keeps_a_file_out_of_the_map_and_the_tools(repo):
    repo.commit({"vault/keys.py": "def open_vault(): pass\n", "a.py": "def ship(): pass\n"})
    assert "open_vault" in map_in((await run_turn(repo)).model.requests[0])
    engine = await run_turn(repo, [call("find_symbol", name="open_vault")], deny=["read(vault)"])
    assert map_in(engine.model.requests[0]).endswith("\na.py: ship()")
    assert "keys.py" not in results(engine)[0]


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({}, 600),
        ({"repo_map_tokens": 100}, 100),
        ({"context_window": 8000}, 400),
        ({"repo_map_tokens": 0}, 0),
    ],
)
async def test_the_map_fills_its_budget_and_no_more(repo, settings, tokens):
    repo.commit(MANY)
    engine = await run_turn(repo, **settings)
    assert tokens * 3 - 70 < len(map_in(engine.model.requests[0])) <= tokens * 3


async def test_the_map_stays_as_it_is_while_files_change(repo):
    repo.commit({"a.py": "def ship(): pass\n"})
    async with opened(repo, [write("b.py", "def sink(): pass\n"), say("Done.")], mode="auto") as engine:
        for text in ("Add it.", "And now?"):
            engine.send(text)
            await engine.wait()
    (only,) = {map_in(request) for request in engine.model.requests}
    assert only.endswith("\na.py: ship()")


async def test_a_slow_index_does_not_hold_up_the_first_request(repo, monkeypatch):
    asked = threading.Event()
    monkeypatch.setattr(extension, "MAP_SECONDS", 0.01)
    monkeypatch.setattr(builder, "read_source", lambda *_: asked.wait(60) and None)
    repo.commit({"a.py": "def ship(): pass\n"})
    engine = await run_turn(repo, [lambda request: asked.set() or say("Hello.")])
    assert map_in(engine.model.requests[0]) == ""


@pytest.fixture
def large(repo, monkeypatch):
    monkeypatch.setattr(saved_map, "SMALL_FILES", 5)
    repo.commit(MANY)
    return repo


async def index_while_idle(engine):
    engine.send("Hello.")
    await engine.wait()
    await until(lambda: engine.extension(extension.CodeExtension).code_index.has_saved_map, 20)


async def test_a_large_project_is_not_indexed_while_the_agent_is_busy(large, home, monkeypatch):
    monkeypatch.setattr(extension, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(extension.CodeExtension, "start", lambda self: None)
    engine = await run_turn(large, [call("glob", pattern="*"), call("shell", command="sleep 0.4")])
    assert map_in(engine.model.requests[0]) == "" and not list(home.rglob("index-*.db"))


async def test_a_large_projects_map_comes_once_as_a_note_and_is_in_the_next_prompt(large, monkeypatch):
    monkeypatch.setattr(extension, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(extension.CodeExtension, "start", lambda self: None)
    async with opened(large, [say("Hello."), call("glob", pattern="*"), say("Done.")]) as engine:
        await index_while_idle(engine)
        engine.send("Go on.")
        await engine.wait()
    (note,) = [it.text for it in logged(engine, Note) if it.topic == "map"]
    assert "part0.py: task_0_0()" in note and not any(map(map_in, engine.model.requests))
    monkeypatch.setattr(extension, "IDLE_SECONDS", 60)
    monkeypatch.setattr(index, "Builder", None)
    assert map_in((await run_turn(large)).model.requests[0]) == note


async def test_a_saved_map_leaves_out_what_is_gone_or_denied_and_is_dropped_if_that_is_much(
    large, monkeypatch
):
    monkeypatch.setattr(extension, "IDLE_SECONDS", 0.01)
    async with opened(large, [say("Hello.")]) as engine:
        await index_while_idle(engine)
    monkeypatch.setattr(extension, "IDLE_SECONDS", 60)
    large.commit({"part0.py": MANY["part0.py"].replace("task_0_0", "task_0_00")})
    text = map_in((await run_turn(large, deny=["read(part1.py)"])).model.requests[0])
    assert "part0.py: task_0_1()" in text and "part1.py" not in text
    large.commit({f"part{number}.py": "" for number in range(10)})
    assert map_in((await run_turn(large)).model.requests[0]) == ""


async def test_a_project_that_has_grown_large_does_not_get_its_old_map(repo, monkeypatch):
    monkeypatch.setattr(saved_map, "SMALL_FILES", 5)
    monkeypatch.setattr(extension, "IDLE_SECONDS", 0.01)
    repo.commit({"a.py": "def ship(): pass\n"})
    async with opened(repo, [say("Hello.")]) as engine:
        await index_while_idle(engine)
    monkeypatch.setattr(extension, "IDLE_SECONDS", 60)
    repo.commit(MANY)
    assert map_in((await run_turn(repo)).model.requests[0]) == ""


async def test_a_project_without_code_gets_no_map_and_no_cache(repo, home):
    engine = await run_turn(repo)
    assert map_in(engine.model.requests[0]) == ""
    assert not list(home.rglob("code-index"))


async def test_only_the_edit_that_breaks_a_file_is_told_so(repo):
    repo.commit({"a.py": b"\xef\xbb\xbfdef f():\r\n    return 1\r\n\r\n\r\nx = 1\r\n"})
    edits = [("return 1", "return 2"), ("def f():", "def f()"), ("x = 1", "x = 2")]
    replies = [call("edit_file", path="a.py", old_string=old, new_string=new) for old, new in edits]
    sound, broken, later = results(await run_turn(repo, [call("read_file", path="a.py"), *replies]))[1:]
    assert broken.endswith("syntax error in it:]\na.py:1: expected ':'\n  def f()")
    assert "syntax" not in sound + later and later.startswith("Changed")


async def test_bash_has_the_last_word_on_a_script(repo):
    replies = [
        write("a.sh", "for name do\n  touch ran\ndone\n"),
        write("b.sh", "if true; then\n  touch ran\n"),
    ]
    valid, broken = results(await run_turn(repo, replies))
    assert "syntax error" not in valid and "syntax error" in broken and not repo.has("ran")


@pytest.mark.parametrize("template", ["ls {path}", 'ls "{path}"', "ls '{path}'"])
async def test_no_file_name_becomes_shell_syntax_or_an_option(repo, template):
    name = "-l '\"$(touch planted); a.py"
    (result,) = results(await run_turn(repo, [write(name)], lint=template))
    assert result.endswith(f"exited with 0.]\n./{name}") and not repo.has("planted")


async def test_a_table_of_linters_goes_by_pattern_and_a_silent_one_adds_nothing(repo):
    table = {"*.{py,pyi}": "echo {path}: bad name; exit 1", "*.js": "true"}
    engine = await run_turn(repo, [write("src/a.py"), write("a.js"), write("a.md")], lint=table)
    python, *others = results(engine)
    assert python.endswith("exited with 1.]\nsrc/a.py: bad name")
    assert "linter" not in "".join(others)


async def test_a_linter_is_cut_short_in_time_and_in_output(repo, monkeypatch):
    (long,) = results(await run_turn(repo, [write("a.py")], lint="seq 100000"))
    assert len(long) < edit_checks.MAX_CHARACTERS + 300
    monkeypatch.setattr(edit_checks, "SECONDS", 0.05)
    (slow,) = results(await run_turn(repo, [write("b.py")], lint="sleep 600"))
    assert slow.startswith("Created b.py") and "was stopped after 0.05 s" in slow


@pytest.mark.bwrap
async def test_the_linter_cannot_write(repo):
    (result,) = results(await run_turn(repo, [write("a.py")], lint="echo 2 > {path}", sandbox="bwrap"))
    assert "Read-only file system" in result and repo.read("a.py") == b"x = 1\n"


async def test_json_and_toml_that_an_edit_breaks_are_reported(repo):
    repo.commit({"package.json": '\ufeff{\r\n"a": 1\r\n}', "template.json": '{"a": {{ a }}}'})
    replies = [
        call("edit_file", path="package.json", old_string="1", new_string="1,,"),
        write("a.toml", "a = 1\nb =\n"),
        call("edit_file", path="template.json", old_string='"a"', new_string='"b"'),
        write("web/tsconfig.json", '{"a": 1,}'),
        write("settings.json", '{\n  // why\n  "a": 1}'),
        write("fine.toml", "a = 1\n"),
    ]
    engine = await run_turn(repo, replies)
    assert {event.outcome for event in logged(engine, ToolFinished)} == {"ok"}
    broken_json, broken_toml, *others = results(engine)
    assert all("syntax error" in text and "line 2" in text for text in (broken_json, broken_toml))
    assert not any("syntax error" in text for text in others)
