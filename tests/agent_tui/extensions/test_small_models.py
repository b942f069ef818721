import pytest

from agent_tui.core.totals import warning_of
from agent_tui.models.scripted import call, say
from tests.support.engines import run_turn

FILES = {
    **{f"other/file{number}.txt": "filler\n" for number in range(15)},
    "app/prices.py": "def net_total(rows):\n    return sum(rows)\n",
    "app/report.py": "from prices import net_total\n",
    "config/limits.ini": "size = 3\n",
}


async def small_turn(repo, prompt, *replies, **settings):
    return await run_turn(repo, replies, prompt, small_model=True, **settings)


def first_request(engine):
    return "\n".join(message.text for message in engine.model.requests[0].messages)


def shown(engine):
    return [name for name in FILES if f'<file path="{name}">' in first_request(engine)]


async def test_the_prompt_is_short_and_the_tools_are_few(repo):
    small, usual = [await run_turn(repo, prompt="Hi", small_model=is_small) for is_small in (True, False)]
    names = [tool["name"] for tool in small.model.requests[0].tools]
    assert names == ["read_file", "grep", "write_file", "edit_file", "shell", "ask_user"]
    assert len(first_request(small)) < len(first_request(usual))


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Explain app/prices.py", ["app/prices.py"]),
        ("What is in limits.ini?", ["config/limits.ini"]),
        ("Who uses `net_total`?", ["app/prices.py", "app/report.py"]),
        ("Which limits apply?", ["config/limits.ini"]),
        ("Where do we sum things?  And the rows?", ["app/prices.py"]),
        ("Hi", []),
    ],
)
async def test_the_files_that_a_task_is_about_are_in_view(repo, prompt, expected):
    repo.commit(FILES)
    assert shown(await small_turn(repo, prompt)) == expected


async def test_a_file_in_view_can_be_replaced_without_reading_it(repo):
    repo.commit(FILES)
    await small_turn(
        repo,
        "Set size to 4 in limits.ini",
        call("write_file", path="config/limits.ini", content="size = 4\n"),
    )
    assert repo.read("config/limits.ini") == b"size = 4\n"


@pytest.mark.parametrize("rules", ["deny", "ask"])
async def test_a_file_under_a_rule_is_not_shown(repo, rules):
    repo.commit(FILES)
    engine = await small_turn(repo, "Who uses `net_total`?", **{rules: ["read(app/prices.py)"]})
    assert shown(engine) == ["app/report.py"]


async def test_neither_a_secret_nor_a_file_outside_is_shown(repo):
    repo.write({"prod.env": "NAME=inside-the-file\n", "../notes.txt": "inside-the-file\n"})
    engine = await small_turn(repo, f"Compare prod.env with ../notes.txt and {repo.path.parent}/notes.txt")
    assert "inside-the-file" not in first_request(engine)


async def test_an_answer_that_changed_nothing_is_sent_back_once(repo):
    engine = await small_turn(repo, "Create a.txt", say("Done."), say("Done."))
    assert (
        len(engine.model.requests) == 2
        and "No file has changed" in engine.model.requests[1].messages[-1].text
    )
    assert warning_of(engine.state.events)


async def test_an_answer_after_failing_tests_is_sent_back_once(repo):
    write = call("shell", command="echo 'raise SystemExit(1)' > test_a.py")
    engine = await small_turn(repo, "Fix the test", write, call("shell", command="python3 test_a.py"))
    assert (
        len(engine.model.requests) == 4 and "tests still fail" in engine.model.requests[3].messages[-1].text
    )


async def test_the_tests_and_the_code_that_they_import_are_in_view(repo):
    repo.commit({**FILES, "test_it.py": "from app.prices import net_total\n"})
    engine = await small_turn(repo, "Why do the tests fail?")
    assert shown(engine) == ["app/prices.py"] and '<file path="test_it.py">' in first_request(engine)


async def test_the_files_that_a_failed_command_names_come_into_view(repo):
    repo.commit(FILES)
    engine = await small_turn(repo, "Hi", call("shell", command="echo 'File app/report.py, line 1'; false"))
    assert "from prices import" in engine.model.requests[1].messages[-1].text


async def test_what_a_file_imports_comes_into_view_when_it_is_read(repo):
    repo.commit(FILES)
    engine = await small_turn(repo, "Hi", call("read_file", path="app/report.py"))
    assert "return sum(rows)" in engine.model.requests[1].messages[-1].text


async def test_half_a_rename_is_pointed_out_to_the_model_and_then_to_the_user(repo):
    repo.commit({"util.py": "def double(x): ...\n", "run.py": "from util import double\n"})
    engine = await small_turn(
        repo,
        "Rename util.py to helpers.py and update the import.",
        call("write_file", path="run.py", content="from helpers import double\n"),
        *[say("The import in run.py has been updated. The double() function is now in helpers.py.")] * 2,
    )
    assert (
        len(engine.model.requests) == 3
        and "helpers.py does not exist" in engine.model.requests[1].messages[-1].text
    )
    assert warning_of(engine.state.events) == "Not finished: helpers.py does not exist."


@pytest.mark.parametrize(
    ("prompt", "command", "lacking"),
    [
        (
            "Rename `net_total` to `total`",
            "sed -i s/net_total/total/ app/p*.py",
            "app/report.py still has the old name",
        ),
        (
            "Rename prices.py to costs.py",
            "mv app/prices.py app/costs.py",
            "`from prices import net_total`",
        ),
        ("Rename `net_total` to `total`", "sed -i s/net_total/total/ app/*.py", None),
        ("Rename app/report.py to app/view.py", "cp app/report.py app/view.py", "app/report.py still exists"),
        (
            "Use a cart",
            "echo 'from app.cart import Cart' > main.py",
            "main.py imports app.cart, which does not",
        ),
        ("Use a cart", "echo 'require(\"./cart.js\");' > main.js", "main.js imports ./cart, which does not"),
        ("Use the prices", "printf 'import app.prices\\nimport os.path\\n' > main.py", None),
        ("Delete report.py, which uses os.path and Node.js", "rm app/report.py; touch a.js", None),
    ],
)
async def test_only_what_is_left_of_a_task_is_pointed_out(repo, prompt, command, lacking):
    repo.commit(FILES)
    warning = warning_of((await small_turn(repo, prompt, call("shell", command=command))).state.events)
    assert lacking in warning if lacking else warning is None


async def test_a_file_that_is_left_broken_is_pointed_out(repo):
    repo.commit({"s.json": '{"port": 1}\n'})
    engine = await small_turn(repo, "Change s.json", call("write_file", path="s.json", content="port: 2\n"))
    assert warning_of(engine.state.events) == "Not finished: s.json has a syntax error."


async def test_a_fix_for_failing_tests_has_to_be_run(repo):
    write = call("write_file", path="a.py", content="")
    unrun = await small_turn(repo, "Fix the failing test", write)
    assert "tests have not been run" in warning_of(unrun.state.events)
    repo.git("clean", "-fq")
    run = await small_turn(repo, "Fix the failing test", write, call("shell", command="python3 a.py"))
    assert warning_of(run.state.events) is None


async def test_the_profile_stays_with_a_resumed_session(repo):
    first = await small_turn(repo, "Hi")
    resumed = await run_turn(repo, prompt="Hi again", session=first.id)
    assert resumed.model.requests[0].tools == first.model.requests[0].tools


async def test_sed_on_a_named_file_is_refused(repo):
    repo.commit({"s.json": '{"port": 9000, "debug": true}'})
    sed = "sed -i 's/9000/9100/g' s.json && sed -i 's/debug: true/debug: false/g' s.json"
    engine = await small_turn(repo, "Change s.json", call("shell", command=sed))
    assert b"9000" in repo.read("s.json") and "write_file" in engine.model.requests[1].messages[-1].text


@pytest.mark.parametrize(
    ("prompt", "is_written"), [("The tests fail. Fix it.", False), ("Update the failing test", True)]
)
async def test_failing_tests_are_changed_only_on_request(repo, prompt, is_written):
    await small_turn(repo, prompt, call("write_file", path="test_a.py", content="pass\n"))
    assert repo.has("test_a.py") == is_written
