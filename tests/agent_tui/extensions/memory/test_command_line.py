import json
from datetime import UTC, datetime, timedelta

import pytest

from agent_tui.extensions.memory import ingest
from tests.support.embedding import serving

HTML = {"Content-Type": "text/html"}


@pytest.fixture
def memory(agent, embedder):
    return lambda *arguments, **options: agent("memory", *map(str, arguments), **options)


def listed(memory, *arguments):
    return json.loads(memory("list", "--json", *arguments).out)


def texts(memory, *arguments):
    return sorted(row["text"] for row in listed(memory, *arguments))


def write(repo, files):
    for name, content in files.items():
        (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def allow_rule(url):
    return "--allow", f"net({url.removeprefix('http://')})"


def test_a_memory_is_added_found_edited_and_forgotten(memory, home):
    (home / "config.toml").write_text("[profiles.work]")
    assert memory().out == "Nothing is remembered here yet.\n"
    assert memory("add", "Customer", "records live in PostgreSQL.").out == "Saved as m1.\n"
    assert memory("add", "--user", "-", stdin="Be brief, café.\r\n".encode("utf-16")).out == "Saved as u1.\n"
    assert [row["id"] for row in json.loads(memory("search", "user database", "--json").out)] == ["m1"]
    assert memory("edit", "m1", "They live in MySQL.").out == "Updated m1.\n"
    assert "edited by user; was: Customer records" in memory("history", "m1").out
    assert memory("forget", "m1").out == "Forgot 1 memory.\n"
    assert "Customer" not in memory("history", "--json").out
    assert texts(memory) == ["Be brief, café."]
    assert (
        memory("--profile", "work", "list", "--json").out
        == memory("list", "--json", "--profile", "work").out
        == "[]\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", " "], "no text"),
        (["add", "x", "--source", "gone.md"], "neither a file"),
        (["edit", "m4", "x"], "no memory 'm4'"),
        (["forget"], "Say what to forget"),
        (["ingest", "gone"], "no file or folder"),
        (["export", "."], "cannot be written"),
    ],
)
def test_a_mistake_is_explained(memory, arguments, message):
    run = memory(*arguments)
    assert run.code == 2 and message in run.err


def test_expiry_is_set_kept_and_lifted(memory):
    memory("add", "The freeze is on.", "--expires", "7")
    memory("edit", "m1", "The freeze is still on.")
    left = datetime.fromisoformat(listed(memory)[0]["expires"]) - datetime.now(UTC)
    assert timedelta(days=6) < left <= timedelta(days=7)
    memory("edit", "m1", "--expires", "never")
    assert listed(memory)[0]["expires"] is None


def test_edit_opens_the_editor(memory, monkeypatch):
    memory("add", "old")
    monkeypatch.setenv("VISUAL", "false")
    assert memory("edit", "m1").code == 2
    monkeypatch.setenv("VISUAL", "echo new >>")
    memory("edit", "m1")
    assert texts(memory) == ["old\nnew"]


def test_text_cannot_act_on_the_terminal(memory):
    memory("add", "red \x1b]0;title\x07 alert")
    assert all(
        "\x1b" not in run.out and "alert" in run.out for run in (memory("list"), memory("search", "red"))
    )


def test_search_says_when_it_goes_by_words(memory, embedder):
    embedder.failure = "There is no network."
    assert memory("add", "Ship weekly.").code == 0
    run = memory("search", "ship")
    assert "Ship weekly." in run.out and run.err.count("by words alone") == 1


def test_export_writes_a_private_file_and_overwrites_none(memory, repo):
    memory("add", "# Ship <b>weekly</b>")
    assert json.loads(memory("export").out)["memories"][0]["text"] == "# Ship <b>weekly</b>"
    assert [memory("export", "out.md").code for _ in range(2)] == [0, 2]
    assert "\n    # Ship <b>" in (repo.path / "out.md").read_text()
    assert (repo.path / "out.md").stat().st_mode & 0o077 == 0


def test_ingest_is_idempotent_and_follows_changes(memory, repo, embedder):
    write(repo, {"my docs/a.md": "# A\n\nOne.\n\n# B\n\nTwo.\n", "my docs/b.txt": "Three."})
    run = memory("ingest", "my docs")
    assert "3 passages added" in run.out and "Reading documents: 1 of 2" in run.err
    assert "(2 unchanged): 0 passages added, 0 removed" in memory("ingest", "my docs").out
    memory("edit", "m3", "Three, as I put it.")
    write(repo, {"my docs/a.md": "# A\n\nOne.\n\n# B\n\nFour.\n"})
    assert texts(memory, "--stale") == ["A\nOne.", "B\nTwo."]
    memory("ingest", "my docs")
    assert texts(memory) == ["A\nOne.", "B\nFour.", "Three, as I put it.", "Three."]
    assert texts(memory, "--stale") == [] and embedder.texts.count("A\nOne.") == 1
    (repo.path / "my docs/a.md").unlink()
    assert (
        memory("forget", "--stale").out
        == memory("forget", "--source", "my docs").out
        == "Forgot 2 memories.\n"
    )


def test_ingest_leaves_out_secret_ignored_and_unreadable_files(memory, repo, home, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "MAX_BYTES", 100)
    (home / "config.toml").write_text('deny = ["read(docs/hr/**)"]')
    unwanted = ["draft.md", "passwords.txt", ".env.txt", "hr/pay.md", "node_modules/x/README.md", "a.py"]
    write(repo, {f"docs/{name}": "unwanted" for name in unwanted})
    write(repo, {".gitignore": "draft.md", "docs/big.md": "x" * 101, "docs/image.txt": b"\0\1\2\3" * 9})
    write(repo, {"docs/good.md": "The password is hunter22.", "docs/empty.md": ""})
    (tmp_path / "outside.md").write_text("unwanted")
    (repo.path / "docs/link.md").symlink_to(tmp_path / "outside.md")
    run = memory("ingest", "docs")
    assert texts(memory) == ["The password is [REDACTED:secret]."]
    assert run.err.count("Skipped docs/") == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_ingest_reads_documents_as_windows_saves_them(memory, repo, encoding):
    write(repo, {"a.md": "# Café\r\n\r\nÖffnet um 8.\r\n".encode(encoding)})
    assert ("a guess" in memory("ingest", "a.md").err) == (encoding == "cp1252")
    assert texts(memory) == ["Café\nÖffnet um 8."]


def test_forget_all_keeps_to_one_scope(memory):
    memory("add", "here")
    memory("add", "--user", "everywhere")
    assert memory("forget", "--all").out == "Forgot 1 memory.\n"
    assert texts(memory) == ["everywhere"]


def test_revalidate_marks_a_memory_whose_page_has_changed(memory):
    page = [200, HTML, "<p>Limit: 10</p><script>nonce(1)</script>"]
    with serving(lambda path, body: page) as url:
        memory("add", "The limit is 10.", "--source", f"{url}/größe", *allow_rule(url))

        def revalidate(status, body):
            page[:] = status, HTML, body
            return memory("revalidate", *allow_rule(url)).code, listed(memory)[0]["stale"]

        assert revalidate(200, "<div>Limit:\n10</div><script>nonce(2)</script>") == (0, False)
        assert revalidate(503, "Busy") == (1, False)
        assert revalidate(404, "") == (0, True)
        assert revalidate(200, "<p>Limit: 20</p>") == (0, True)
        memory("edit", "m1", "The limit is 20.")
        assert revalidate(200, "<p>Limit: 20</p>") == (0, False)
        assert revalidate(200, "<p>Limit: 30</p>") == (0, True)


def test_revalidate_reaches_no_private_address_that_a_rule_does_not_name(memory):
    asked = []

    def inner_page(path, body):
        asked.append(path)
        return 200, HTML, ""

    with serving(inner_page) as inner, serving(lambda path, body: (302, {"Location": inner}, "")) as outer:
        memory("add", "one", "--source", inner)
        memory("add", "two", "--source", outer)
        run = memory("revalidate", *allow_rule(outer))
    assert (run.code, run.err.count("private address"), asked) == (1, 2, [])


def test_a_page_has_a_size_limit(memory, monkeypatch):
    monkeypatch.setattr("agent_tui_sandboxes.network.client.MAX_BYTES", 10)
    with serving(lambda path, body: (200, HTML, "x" * 11)) as url:
        assert "larger than" in memory("add", "x", "--source", url, *allow_rule(url)).err
