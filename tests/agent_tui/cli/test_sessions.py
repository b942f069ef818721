import json
import subprocess
import sys
from contextlib import closing

import pytest

from agent_tui import cli
from agent_tui.config import paths
from agent_tui.ui.prompt.draft import Draft
from agent_tui.ui.prompt.history import History
from tests.support.logs import open_log, turn, write_log


@pytest.fixture
def sessions(repo, monkeypatch, capsys):
    monkeypatch.chdir(repo.path)

    def run(*arguments, code=0):
        assert cli.main(["sessions", *map(str, arguments)]) == code
        output, errors = capsys.readouterr()
        return errors if code == 2 else json.loads(output) if "--json" in arguments else output

    return run


def test_list_and_search_cover_this_repository_unless_told_otherwise(sessions, store, repo):
    assert "No sessions yet" in sessions()
    write_log(store, turn("Elsewhere"))
    assert "--all` shows 1 other" in sessions("list")
    info = write_log(store, turn("Here"), repo.workspace)
    (row,) = sessions("list", "--json")
    assert (row["id"], row["title"], row["status"]) == (info.id, "Here", "done")
    assert sessions("list").splitlines()[1].split() == [info.id, "just", "now", "done", "1", "$0.00", "Here"]
    assert "project" in sessions("list", "--all")
    assert len(sessions("list", "--all", "--limit", 1, "--json")) == 1
    assert [hit["id"] for hit in sessions("search", "built", "--json")] == [info.id]
    assert sessions("search", "built", "--all").count("make built") == 2
    assert "Add --all" in sessions("search", "elsewhere")


def test_listing_imports_nothing_heavy(store, repo):
    write_log(store, turn("Here"), repo.workspace)
    code = "import sys; from agent_tui import cli; cli.main(['sessions', 'list']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", code], cwd=repo.path, text=True).split())
    assert "Here" in words
    assert not words & {"pydantic", "textual", "litellm", "git", "docker", "markdown_it"}


def test_show_prints_the_newest_or_the_named_session(sessions, store, repo):
    assert "no session here" in sessions("show", code=2)
    info = write_log(store, turn("Build it", output="compiled"), repo.workspace)
    assert "✓ 1 shell make" in sessions("show")
    assert "compiled" not in sessions("show")
    assert "compiled" in sessions("show", info.id[:4], "--full")
    assert len(sessions("show", "--json")["events"]) == 5
    assert "No session starts with" in sessions("show", "zz", code=2)


def test_stored_text_cannot_act_on_the_terminal(sessions, store, repo):
    trick = "word [bold]x[/nope] :smile: \x1b]52;c;aGk=\x07\x9b2J"
    info = write_log(store, turn(trick, trick, trick), repo.workspace)
    other = write_log(store, turn("Other"))
    store.rename(info.id, trick)
    outputs = [sessions("list"), sessions("show", "--full"), sessions("search", "word")]
    outputs += [sessions("diff", info.id, other.id, code=1), sessions("delete", info.id)]
    for output in outputs:
        assert "[bold]x[/nope] :smile:" in output
        assert not set("\x1b\x07\x9b") & set(output)


def test_diff_names_where_two_sessions_part(sessions, store):
    one, other = (write_log(store, turn("Go", output)).id for output in ("built", "broken"))
    assert "the same" in sessions("diff", one, other)
    assert "step 1: output" in sessions("diff", one, other, "--output", code=1)
    parting = sessions("diff", one, other, "--output", "--json", code=1)
    assert (parting["a"]["text"], parting["b"]["text"], parting["shared_steps"]) == ("built", "broken", 0)


def test_rename(sessions, store):
    info = write_log(store, turn("Go"))
    sessions("rename", info.id, "New", "name")
    assert "empty" in sessions("rename", info.id, " ", code=2)
    assert store.find(info.id).title == "New name"


def test_delete_takes_the_prompts_out_of_the_history(sessions, store):
    info = write_log(store, turn("Private"))
    history = History(paths.project_folder(info.project))
    for text in ("Private", "Other"):
        history.add(Draft(text))
    sessions("delete", info.id)
    assert [draft.text for draft in history.load()] == ["Other"]


def test_prune_deletes_only_when_told_and_spares_what_is_recent_or_in_use(sessions, store, repo):
    old = write_log(store, turn("Old"), repo.workspace)
    write_log(store, turn("Old elsewhere"))
    with closing(open_log(store, turn("Old but open"), repo.workspace)):
        store.db.execute("UPDATE sessions SET updated = updated - 40 * 86400")
        write_log(store, turn("Recent"), repo.workspace)
        assert "--older-than" in sessions("prune", "--yes", code=2)
        assert "Nothing was deleted" in sessions("prune", "--older-than", 30)
        assert [row["id"] for row in sessions("prune", "--keep", 1, "--json")["sessions"]] == [old.id]
        assert "Deleted 1 session" in sessions("prune", "--older-than", 30, "--yes")
    assert [info.title for info in store.sessions()] == ["Recent", "Old but open", "Old elsewhere"]


def test_export_delete_import_backup_and_restore(sessions, store, tmp_path):
    info = write_log(store, turn("Travels"))
    store.close()
    file, backup = tmp_path / "a session", tmp_path / "backup"
    sessions("backup", backup)
    sessions("export", info.id, file)
    assert "--force" in sessions("export", info.id, file, code=2)
    assert "not a plain file" in sessions("export", info.id, tmp_path, "--force", code=2)
    sessions("delete", info.id, info.id[:5])
    assert "not made by `agent-tui sessions export`" in sessions("import", backup, code=2)
    assert "no such file" in sessions("import", "missing", code=2)
    assert f"agent-tui -r {info.id}" in sessions("import", file)
    assert len(sessions("list", "--json")) == 1
    assert "replaced-" in sessions("restore", backup)
    assert (sessions("list", "--json"), len(sessions("list", "--all", "--json"))) == ([], 1)
