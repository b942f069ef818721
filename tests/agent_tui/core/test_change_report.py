import pytest

from agent_tui.core.changes.report import change_report
from agent_tui.models.scripted import call
from agent_tui_sessions.records import FileChange
from tests.support.engines import run_turn

WRITES = [
    "sed -i s/a/b/ f",
    "sed -Ei.bak s/a/b/ f",
    "perl -pi -e s/a/b/ f",
    "find . | xargs sed -i s/a/b/",
    "echo a > f",
    "ruff check --fix",
    "git apply p",
    "python3 - <<E\nopen('f', 'w').write(t)\nE",
]
READS = [
    "ls",
    "pytest -q 2>&1",
    "sed -n 1p f",
    "grep -i sed f",
    "make > /dev/null",
    "make | tee /tmp/log",
    "black --check .",
    "python -c 'print(open(\"f\").read())'",
    "perl -Mstrict x.pl",
]


@pytest.mark.parametrize("command", WRITES + READS)
def test_no_change_is_news_only_where_one_was_meant(command):
    assert bool(change_report(command, [], has_ended=True)) == (command in WRITES)
    assert change_report(command, [], has_ended=False) == ""


def test_many_changes_are_told_briefly():
    report = change_report("make", [FileChange(path=f"f{it}", kind="added") for it in range(500)], True)
    assert report.endswith("f9 (added), and 490 more.]")


async def test_the_model_is_told_what_a_command_changed(repo):
    commands = ["echo old > a", "sed -i.b s/old/new/ a; rm a.b README.md", "perl -pi -e s/old/new/ a"]
    engine = await run_turn(repo, [call("shell", command=it) for it in commands])
    told = [it.text.splitlines()[-1] for it in engine.model.requests[-1].messages if it.role == "tool"]
    assert told[:2] == ["[Files changed: a (added).]", "[Files changed: README.md (deleted), a (+1 -1).]"]
    assert told[2].startswith("[No file in the workspace changed.")
