"""What Docker and bubblewrap both keep from commands."""

import os

import pytest

from agent_tui_sandboxes.workspace import Workspace
from tests.support.fixtures import Repo
from tests.support.sandboxes import BWRAP, DOCKER, is_running, unique_nap, until

pytestmark = pytest.mark.parametrize("kind", [BWRAP, DOCKER])


def tree(folder):
    return sorted(folder.rglob("*"))


async def test_only_the_workspace_and_what_the_profile_names_are_there(
    boxes, repo, tmp_path, monkeypatch, kind
):
    for name in ("outside", "added", "data", "shared", "shared/state"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"in {name}")
    monkeypatch.setenv("NAMED", "passed")
    monkeypatch.setenv("UNNAMED", "kept back")
    before = tree(repo.path)
    box = await boxes.open(
        kind,
        Workspace.around(repo.path, [tmp_path / "added"]),
        private=[tmp_path / "shared/state"],
        mounts=["../data", f"{tmp_path}/shared:rw"],
        variables=["NAMED", "SET=a b", "ABSENT"],
        setup="echo once >>/tmp/set-up",
    )

    assert await box.says('echo "$NAMED,$SET,$UNNAMED,${ABSENT-unset}"') == "passed,a b,,unset"
    assert await box.says("cat /tmp/set-up") == "once"
    assert await box.says("cat ../data/file") == "in data"
    await box.says("touch ../added/new ../shared/new /tmp/new ~/new")
    assert (tmp_path / "added/new").exists() and (tmp_path / "shared/new").exists()
    for command in ("cat ../outside/file", "cat ../shared/state/file", "cat /etc/shadow", "touch /new"):
        assert await box.refuses(command), command
    for command in ("touch ../data/new", "touch ../shared/state/new", "mv ../shared/state ../shared/old"):
        assert await box.refuses(command), command
    assert await box.refuses("test -w /usr/bin || test -w /proc/sys/kernel/hostname")
    assert await box.says("grep -E 'CapEff|NoNewPrivs' /proc/self/status | xargs") == (
        "CapEff: 0000000000000000 NoNewPrivs: 1"
    )
    assert await box.says("tail -n +2 /proc/net/route") == ""
    assert await box.says("readlink /proc/self/ns/net") != os.readlink("/proc/self/ns/net")
    await box.sandbox.close()
    assert tree(repo.path) == before
    assert tree(boxes.state_folder / "running") == []


async def test_a_read_only_command_cannot_write_or_prepare_a_write(boxes, repo, tmp_path, kind):
    (tmp_path / "shared").mkdir()
    box = await boxes.open(kind, mounts=["../shared:rw"])
    for command in ("touch new", "rm README.md", "touch ../shared/new"):
        assert await box.refuses(command, read_only=True), command
    assert (
        await box.says("touch /tmp/new ~/planted; git status -s; cat README.md", read_only=True) == "# Sample"
    )
    await box.says("touch new; test ! -e ~/planted")


async def test_git_reads_everywhere_but_nothing_that_configures_the_host_is_writable(
    boxes, repo, tmp_path, kind
):
    library = Repo(tmp_path / "library")
    library.commit({"code.txt": "shared"})
    repo.commit({".agent-tui/config.toml": "", "src/main.txt": ""})
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.path), "vendor/library"
    )
    Repo(repo.path / "deep/nested").commit({"own.txt": ""})
    box = await boxes.open(kind, Workspace.around(repo.path / "src"))

    for folder in ("src", "vendor/library", "deep/nested"):
        assert "Add files" in await box.says("git status && git diff && git log", cwd=repo.path / folder)
    for name in (
        ".git/config",
        ".git/hooks/new",
        ".agent-tui/new",
        "vendor/library/.git",
        "deep/nested/.git/new",
    ):
        assert await box.refuses(f"echo x >>{name}"), name
    for name in (".git", ".agent-tui", "vendor/library", "deep"):
        assert await box.refuses(f"mv {name} aside"), name
    assert await box.refuses("ln .git/config alias")
    await box.says("touch vendor/library/new deep/nested/new deep/new")


async def test_git_reads_in_a_linked_worktree_without_showing_the_main_one(boxes, repo, tmp_path, kind):
    repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    box = await boxes.open(kind, Workspace.around(tmp_path / "linked"))
    assert "Add files" in await box.says("git status && git log")
    assert await box.refuses(f"cat '{repo.path}/README.md'")
    assert await box.refuses(f"touch '{repo.path}/.git/new' || echo x >.git")


async def test_secrets_are_hidden_also_when_they_appear_or_are_saved_anew(boxes, repo, kind):
    repo.write({".env": "TOKEN=first"})
    box = await boxes.open(kind)
    assert "first" not in await box.says("cat .env; ln .env alias && cat alias; rm .env; true")
    assert repo.read(".env") == b"TOKEN=first"

    nap = unique_nap()
    await box.spawn(nap)
    await until(lambda: is_running(nap))
    await box.sandbox.refresh()
    assert is_running(nap) and not box.notices

    repo.write({"saved": "TOKEN=second"})
    (repo.path / "saved").replace(repo.path / ".env")
    assert "second" not in await box.says("cat .env")
    assert "restarted" in box.notices[0]

    repo.write({"deploy/id_rsa": "third"})
    box.opened_secrets.add(".env")
    await box.sandbox.refresh()
    seen = await box.says("cat .env deploy/id_rsa")
    assert "second" in seen and "third" not in seen


async def test_home_keeps_caches_between_sessions_and_a_failed_set_up_is_told(boxes, kind):
    first = await boxes.open(kind)
    await first.says("mkdir ~/.npm && echo cached >~/.npm/package")
    second = await boxes.open(kind, setup="echo broken; exit 7")
    assert await second.says("cat ~/.npm/package") == "cached"
    assert "exit 7" in second.notices[0] and "broken" in second.notices[0]
    assert second.progress[-1] == ""


async def test_a_secret_saved_between_two_commands_is_hidden_and_survives_a_clean(boxes, repo, kind):
    box = await boxes.open(kind)
    await box.says("true")
    repo.write({"config/.env~": "TOKEN=first", "settings": "PASSWORD=second-4471", "junk": ""})
    seen = (await box.run("cat config/.env~ settings; git clean -fdx; rm -rf config settings")).text
    assert "first" not in seen and "second" not in seen
    assert (repo.read("config/.env~"), repo.has("settings"), repo.has("junk")) == (
        b"TOKEN=first",
        True,
        False,
    )


async def test_git_works_on_a_config_without_its_credentials(boxes, repo, kind):
    token = "7c1e9b04d2a85f36e0b7a9c4"
    repo.git("remote", "add", "origin", f"https://{token}@git.example.invalid/shop.git")
    repo.git("config", "http.https://git.example.invalid/.extraheader", f"PRIVATE-TOKEN: {token}")
    repo.git("config", f"url.https://me:{token}@git.example.invalid/.insteadOf", "work:")
    repo.git("config", "--file", ".git/included", "http.extraheader", f"PRIVATE-TOKEN: {token}")
    repo.git("config", "include.path", "included")
    box = await boxes.open(kind)
    seen = await box.says("git remote -v && git config --list && cat .git/config")
    assert "https://git.example.invalid/shop.git" in seen and token not in seen
    assert token.encode() in repo.read(".git/config")


async def test_a_new_repository_does_not_take_in_the_covers_of_hidden_files(boxes, tmp_path, kind):
    plain = tmp_path.resolve() / "plain"
    (plain / "conf").mkdir(parents=True)
    for name in ("#.env#", "conf/live [1]", "notes"):
        (plain / name).write_text("" if name == "notes" else "PASSWORD=second-4471")
    box = await boxes.open(kind, Workspace(plain, plain))
    assert await box.says("git init -q && git add -A && git ls-files") == "notes"
