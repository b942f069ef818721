import pytest

from agent_tui.models.scripted import call
from agent_tui_sessions.events import ToolFinished
from tests.support.engines import logged, run_turn


@pytest.mark.parametrize(("our_folder", "listed"), [("..", "README.md\nstate/note"), ("state", "README.md")])
async def test_our_own_folder_is_hidden_inside_a_workspace_but_hides_none_that_it_holds(
    repo, monkeypatch, our_folder, listed
):
    repo.write({"state/note": ""})
    monkeypatch.setenv("AGENT_TUI_HOME", str(repo.path / our_folder))
    engine = await run_turn(repo, [call("glob", pattern="*")])
    assert logged(engine, ToolFinished)[0].text == listed
