import json
import shutil

from agent_tui.config import paths
from agent_tui.models.scripted import call
from agent_tui.ui.prompt.draft import Draft
from agent_tui.ui.prompt.history import History
from tests.support.command_line import LOCAL, MODEL
from tests.support.logs import turn, write_log


def texts(agent, *flags):
    return sorted(memory["text"] for memory in json.loads(agent("memory", "list", "--json", *flags).out))


def test_a_restored_repository_gets_its_sessions_and_memories(agent, any_store, repo, tmp_path, monkeypatch):
    (paths.config_folder() / "config.toml").write_text('embedder = "lexical"\n[profiles.work]\n')
    agent(
        "--batch", *MODEL, *LOCAL, "--mode", "auto", "Old work", replies=[call("shell", command="touch made")]
    )
    for arguments in (
        ["Deploys go out on Mondays."],
        ["Both know this."],
        ["--profile", "work", "Use the VPN."],
    ):
        agent("memory", "add", *arguments)
    agent("memory", "edit", "m1", "Deploys go out on Fridays.")
    History(paths.project_folder(any_store.project_at(repo.path))).add(Draft("Old work"))
    restored = shutil.copytree(repo.path, tmp_path / "restored")
    monkeypatch.chdir(restored)
    shutil.rmtree(repo.path)
    agent("memory", "add", "Both know this.")

    assert "sessions adopt" in agent("sessions", "list").out
    assert f"{repo.path}  1 session and 3 memories" in agent("sessions", "adopt").out
    assert agent("sessions", "adopt", str(repo.path)).out == "Moved 1 session and 3 memories here.\n"

    assert texts(agent) == ["Both know this.", "Deploys go out on Fridays."]
    assert texts(agent, "--profile", "work") == ["Use the VPN."]
    assert "Mondays" in agent("memory", "history", "m2").out
    assert History(paths.project_folder(any_store.project_at(restored))).load() == [Draft("Old work")]
    assert agent("undo").code == 0 and not (restored / "made").exists()
    assert "No folder" in agent("sessions", "adopt").out


def test_nothing_moves_for_a_wrong_folder_or_while_a_session_is_open(
    agent, store, repo, tmp_path, monkeypatch
):
    infos = [write_log(store, turn(title), repo.workspace) for title in ("One", "Two")]
    assert "is this repository" in agent("sessions", "adopt", ".").err
    monkeypatch.chdir(shutil.copytree(repo.path, tmp_path / "clone"))
    assert "Nothing is stored" in agent("sessions", "adopt", "../typo").err
    claim = store.claim(infos[1].id)
    assert agent("sessions", "adopt", str(repo.path)).code == 2
    claim.release()
    assert {info.workspace for info in store.sessions()} == {str(repo.path)}
