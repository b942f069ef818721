import json
import tomllib

import pytest

from agent_tui.errors import UsageError
from agent_tui.extensions.conventions.extension import Conventions
from agent_tui.extensions.plugins import load_tools
from agent_tui.models.scripted import call, say
from agent_tui.wiring.reload import reload
from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.util.entry_points import SANDBOXES, STORES, TOOLS
from tests.support import extensions
from tests.support.engines import make_launcher, opened, run_turn
from tests.support.extensions import DOCS, example, notices_of

install = extensions.install
SOURCE = example("Plugins", "python")
COUNT = call("word_count", path="poem.txt")
CELL = """
from agent_tui_sandboxes.backends.local import LocalSandbox
class Cell(LocalSandbox):
    kind = "cell"
    isolated = {isolated}
"""


def install_example(install, source=SOURCE):
    ((group, points),) = tomllib.loads(example("Plugins", "toml"))["project"]["entry-points"].items()
    install(group, "word_count", points["word_count"], source)


async def test_the_manuals_tool_works_under_the_rules_and_a_broken_one_is_skipped(repo, install):
    assert len(SOURCE.splitlines()) < 40
    install_example(install)
    install(TOOLS, "wreck", "wreck:Tool", "raise SystemExit('no luck')")
    repo.write({"poem.txt": "one two three", "diary.txt": "private"})
    replies = [COUNT, call("word_count", path="diary.txt")]
    async with opened(repo, replies, deny=["read(diary.txt)"]) as engine:
        assert "The plugin wreck (wreck:Tool) is broken" in await notices_of(engine, "Count.")
    counted, denied = (step.finished for step in engine.state.steps.values())
    assert (counted.text, denied.outcome) == ("3 words", "denied")
    assert "word_count" not in [tool["name"] for tool in engine.model.requests[0].tools]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"word_count"', '"shell"', "the name shell is taken"),
        ('"word_count"', '"word count"', "`tool_name`"),
        ('"""Count the words in a text file."""', "", "docstring"),
        ("async def run", "async def walk", "async def run"),
        ("path: str =", "path: 'Unknown' =", "no JSON schema"),
        ("WordCount(Tool)", "WordCount", "subclass"),
    ],
)
def test_check_names_what_is_wrong_with_a_tool(agent, install, old, new, words):
    install_example(install, SOURCE.replace(old, new))
    run = agent("tools", "check")
    assert run.code == 1
    assert words in run.out


def test_list_and_check_cover_the_extensions_and_plugins(agent, install):
    install_example(install)
    assert agent("tools", "check").code == 0
    sources = {tool["name"]: tool["source"] for tool in json.loads(agent("tools", "list", "--json").out)}
    assert (sources["delegate"], sources["word_count"]) == ("built-in", "plugin")
    assert "## word_count" in agent("tools", "docs", "--all").out


def test_the_tool_reference_is_current(agent):
    fix = "Run: agent-tui tools docs > docs/tool-reference.md"
    assert agent("tools", "docs").out == (DOCS / "tool-reference.md").read_text(), fix


def test_the_current_folder_registers_nothing(install, tmp_path, monkeypatch):
    install_example(install)
    monkeypatch.chdir(tmp_path / "site")
    assert load_tools().tools == {}


async def test_a_plugins_sandbox_and_store_are_chosen_by_name(repo, install, home):
    install(SANDBOXES, "cell", "cell:Cell", CELL.format(isolated=True))
    source = "from agent_tui_sessions.sqlite import *\nmake = lambda home: SqliteStore(home / 'attic')"
    install(STORES, "attic", "attic:make", source)
    (home / "config.toml").write_text('store = "attic"')
    engine = await run_turn(repo, [call("shell", command="echo hello")], sandbox="cell")
    assert engine.state.configured.sandbox == "cell"
    assert "hello" in engine.state.steps[1].finished.text
    assert [path.parent.name for path in home.rglob("sessions.db")] == ["attic"]


async def test_nothing_stands_in_for_a_bad_sandbox_or_store(repo, install, home):
    install(SANDBOXES, "cell", "cell:Cell", CELL.format(isolated=False))
    with pytest.raises(SandboxUnavailable, match="must be `isolated`"):
        await run_turn(repo, sandbox="cell")
    with pytest.raises(UsageError, match="docker, bwrap, local, cell"):
        await run_turn(repo, sandbox="sell")
    (home / "config.toml").write_text('store = "attic"')
    with pytest.raises(UsageError, match="no store 'attic'"):
        await run_turn(repo)


async def test_reload_swaps_in_everything_or_nothing(repo, install, home):
    install_example(install)
    repo.write({"poem.txt": "one two", ".agents/commands/empty.md": ""})
    launcher = make_launcher(repo, [COUNT, say("Done."), COUNT])
    engine = await launcher.open()
    conventions = engine.extension(Conventions)

    async def count():
        engine.send("Count.")
        await engine.wait()
        return engine.state.steps[engine.state.last_step].finished.text

    try:
        await conventions.ready()
        repo.write({".agents/commands/new.md": "New."})
        (home / "config.toml").write_text("[[hooks]]\non = 'later'")
        with pytest.raises(UsageError, match="earlier set stays"):
            await reload(launcher, engine)
        (home / "config.toml").write_text("[[hooks]]\non = 'after_tool'\ncommand = 'echo hooked'")
        install_example(install, "def broken(")
        with pytest.raises(UsageError, match="SyntaxError"):
            await reload(launcher, engine)
        assert (await count(), conventions.commands) == ("2 words", {})

        install_example(install, SOURCE.replace(" words", " tokens"))
        assert "1 command, 1 hook, 1 plugin tool" in await reload(launcher, engine)
        assert (await count()).splitlines()[::2] == ["2 tokens", "hooked"]

        repo.write({".agent-tui/config.toml": "[[hooks]]\non = 'stop'\ncommand = 'true'"})
        with pytest.raises(UsageError, match="not trusted"):
            await reload(launcher, engine)
    finally:
        await engine.close()
