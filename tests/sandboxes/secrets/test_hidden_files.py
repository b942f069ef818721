import os

import pytest

from agent_tui_sandboxes.secrets.detection import is_plain_code, is_secret_path, may_be_key
from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from agent_tui_sandboxes.workspace import Workspace
from tests.support.fixtures import Repo
from tests.support.watchers import WATCHERS, use_watcher

PRIVATE = "-----BEGIN " + "PRIVATE KEY-----\n"
VALUE = "fern-Badger-9120-slate"


def secret_files(workspace, opens=(), denied=()):
    """`.values` holds what it has reported."""
    values = set()
    secrets = SecretFiles(workspace, lambda path: path in opens, lambda path: path in denied, values.update)
    secrets.values = values
    return secrets


def hidden(secrets, root):
    """What the shell is kept from, which the file tools must be kept from too."""
    found = secrets.find([root])
    assert all(secrets.is_hidden(path) for path in found)
    return {path.relative_to(root).as_posix() for path in found}


@pytest.mark.parametrize(
    "path",
    [".env", ".ENV", "a/.env.local", "prod.env", ".envrc", "id_ed25519", "a/.netrc", ".docker/config.json"],
)
def test_secret_names(path):
    assert is_secret_path(path)


@pytest.mark.parametrize("name", [".env", "prod.env", ".flaskenv", ".envrc.local", "id_rsa", ".netrc"])
@pytest.mark.parametrize(
    "copy",
    [
        "{}~",
        "#{}#",
        "{} copy",
        "{} copy 2",
        "{} (1)",
        "Copy of {}",
        "{}.bak",
        "{}.old.2",
        ".{}.swp",
        "{}.txt",
    ],
)
def test_copies_have_secret_names(name, copy):
    assert is_secret_path(copy.format(name)) and is_secret_path(copy.format(name.upper()))


@pytest.mark.parametrize(
    "path", [".env.example~", "test.env.js", "environment.md", "keys.py.bak", ".environ"]
)
def test_near_misses_and_copies_of_templates_are_ordinary(path):
    assert not is_secret_path(path)


@pytest.mark.parametrize(
    "path",
    [".env.example", ".env.prod.sample", "env.py", "id_rsa.pub", "secrets.py", "node_modules/a/.env", "key"],
)
def test_ordinary_names(path):
    assert not is_secret_path(path)


@pytest.mark.parametrize("stem", ["env", "id_rsa", "id_rsa_old", "secrets", "credentials", "kubeconfig"])
def test_the_shortcut_for_code_passes_over_no_secret_name(stem):
    names = [f"{start}{stem}{end}" for start in ("", ".", "#.") for end in ("", ".py", ".env.js", ".r.bak")]
    skipped = list(filter(is_plain_code, names))
    assert skipped == [f"{stem}.py"]
    assert not any(is_secret_path(f".ssh/{name}") or may_be_key(name) for name in skipped)


def test_untracked_and_ignored_secrets_are_hidden_and_tracked_ones_are_not(repo):
    repo.commit({".gitignore": ".env\nlocal/\n", "tests/fixture.key": "public", ".env.test": "A=1"})
    repo.write({".env": "A=2", "local/deep/id_rsa": PRIVATE, "new.env": "A=3", ".env.example": "A="})
    secrets = secret_files(repo.workspace)
    assert hidden(secrets, repo.path) == {".env", "local/deep/id_rsa", "new.env"}
    assert not secrets.is_hidden(repo.path / ".env.test")
    repo.git("add", "new.env")
    assert not secrets.is_hidden(repo.path / "new.env")
    assert hidden(secrets, repo.path) == {".env", "local/deep/id_rsa"}


def test_what_installs_and_tests_need_stays_visible(repo):
    repo.write({".venv/lib/certifi/cacert.pem": "CERT", "node_modules/a/test/key.pem": PRIVATE})
    repo.write({"ca.pem": "CERT", ".npmrc": "registry=http://localhost/", ".env/bin/python": ""})
    repo.write({"server.pem": PRIVATE.encode("utf-16"), "web/.npmrc": "//localhost/:_authToken=abc"})
    secrets = secret_files(repo.workspace)
    assert hidden(secrets, repo.path) == {"server.pem", "web/.npmrc"}
    assert not secrets.is_hidden(repo.path / "node_modules/a/test/key.pem")
    assert not secrets.is_hidden(repo.path / ".env")


def test_rules_open_a_secret_and_hide_any_file(repo):
    repo.write({".env": "A=1", ".env.local": "A=2"})
    secrets = secret_files(repo.workspace, opens={".env", "README.md"}, denied={"README.md"})
    assert hidden(secrets, repo.path) == {".env.local", "README.md"}
    assert not secrets.is_hidden(repo.path / ".env")


def test_a_link_is_no_way_in(repo):
    repo.write({".env": "A=1", "values.txt": "A=2"})
    (repo.path / "soft").symlink_to(".env")
    (repo.path / ".env.local").symlink_to("values.txt")
    os.link(repo.path / ".env", repo.path / "hard")
    secrets = secret_files(repo.workspace, opens={"soft"})
    assert secrets.is_hidden(repo.path / "soft")
    assert hidden(secrets, repo.path) == {".env", "hard", "values.txt"}


def test_moving_its_folder_does_not_unhide_a_secret(repo):
    repo.write({"config/.env": "A=1"})
    secrets = secret_files(repo.workspace)
    secrets.find([repo.path])
    (repo.path / "config").rename(repo.path / "node_modules")
    assert secrets.is_hidden(repo.path / "node_modules/.env")
    assert hidden(secrets, repo.path) == hidden(secrets, repo.path) == {"node_modules/.env"}


def test_a_repository_that_a_command_makes_unhides_nothing(repo, tmp_path):
    plain = tmp_path.resolve() / "plain"
    for workspace, folder in ((Workspace(plain, plain), plain), (repo.workspace, repo.path / "nested")):
        secrets = secret_files(workspace)
        Repo(folder).commit({".env": "A=1"})
        assert secrets.find([workspace.root]) == [folder / ".env"]


def test_a_submodules_tracked_files_are_not_hidden(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"test.key": "public"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.path), "lib")
    repo.write({"lib/.env": "A=1"})
    assert hidden(secret_files(repo.workspace), repo.path) == {"lib/.env"}


def test_credentials_in_a_toolchain_are_hidden(repo, tmp_path):
    tools = Repo(tmp_path.resolve() / "cargo")
    tools.write({"credentials.toml": "token", "etc/npmrc": "_auth=1", "config.toml": "[build]"})
    tools.write({"registry/src/crate/test.key": PRIVATE, "ssl/cert.pem": "CERT"})
    found = secret_files(repo.workspace).find([tools.path])
    assert found == [tools.path / "credentials.toml", tools.path / "etc/npmrc"]


def test_without_git_every_secret_is_hidden(repo, monkeypatch):
    repo.commit({".env": "A=1"})
    monkeypatch.setenv("PATH", "")
    assert hidden(secret_files(repo.workspace), repo.path) == {".env"}


@pytest.mark.parametrize("backend", [*WATCHERS, None])
def test_a_secret_is_found_when_it_appears_or_a_file_becomes_one(repo, monkeypatch, backend):
    use_watcher(monkeypatch, backend)
    repo.write({"settings.yml": "port: 80\n"})
    secrets = secret_files(repo.workspace)
    assert hidden(secrets, repo.path) == set()
    repo.write({"settings.yml": f"port: 80\npassword: {VALUE}\n", "new/deep/.env": "A=1"})
    assert hidden(secrets, repo.path) == {"settings.yml", "new/deep/.env"}
    repo.write({"settings.yml": "port: 80\n"})
    assert hidden(secrets, repo.path) == {"new/deep/.env"}
    assert secrets.values == {VALUE}


def test_code_and_logs_stay_visible_and_give_up_their_values(repo):
    repo.write({"local.py": f"PASSWORD = '{VALUE}'", "app.log": f"started with token={VALUE}2"})
    secrets = secret_files(repo.workspace)
    assert (hidden(secrets, repo.path), secrets.values) == (set(), {VALUE, f"{VALUE}2"})


def test_a_real_password_in_an_untracked_template_is_redacted(repo):
    repo.write({".env.example": f"PASSWORD={VALUE}\nAPI_KEY=your-key-here\nTOKEN=\n"})
    secrets = secret_files(repo.workspace)
    assert (hidden(secrets, repo.path), secrets.values) == (set(), {VALUE})


def test_what_the_agent_knows_already_is_not_hidden(repo):
    own = f"PASSWORD={VALUE}".encode()
    repo.commit({".env.example": "TOKEN=dev-token-1\n"})
    repo.write({".env": "TOKEN=dev-token-1\n", "own.env": own, "opened.env": f"TOKEN={VALUE}2"})
    secrets = secret_files(repo.workspace, opens={"opened.env"})
    secrets.note_written(own)
    assert (hidden(secrets, repo.path), secrets.values) == (set(), set())
    repo.write({"own.env": f"PASSWORD={VALUE}3"})
    assert hidden(secrets, repo.path) == {"own.env"}


def test_a_tracked_file_is_hidden_once_it_holds_a_secret_that_git_lacks(repo):
    repo.commit({".env": "PORT=80\nTOKEN=dev-token-1\n", ".env.test": "A=1\n", "app.yml": "port: 80\n"})
    repo.git("update-index", "--skip-worktree", ".env")
    repo.write({".env": f"PORT=80\nTOKEN={VALUE}\n", ".env.test": "A=1\nB=2\n"})
    repo.write({"app.yml": f"port: 80\npassword: {VALUE}2\n"})
    secrets = secret_files(repo.workspace)
    assert (hidden(secrets, repo.path), secrets.values) == ({".env"}, {VALUE, f"{VALUE}2"})


def test_a_repository_that_only_lists_a_secret_unhides_nothing_in_a_later_run(repo):
    repo.commit({".env": "# covered\n", "prod-settings": "# covered\n"})
    repo.write({".env": "PIN=1234\n", "prod-settings": f"PASSWORD={VALUE}\n"})
    assert hidden(secret_files(repo.workspace), repo.path) == {".env", "prod-settings"}


def test_a_file_that_is_no_longer_tracked_is_judged_anew(repo):
    repo.commit({"app.yml": f"password: {VALUE}\n"})
    secrets = secret_files(repo.workspace)
    assert hidden(secrets, repo.path) == set()
    repo.git("rm", "-q", "--cached", "app.yml")
    assert hidden(secrets, repo.path) == {"app.yml"}


def test_stashed_secrets_are_reported(repo):
    repo.commit({".env.local": "A=1\n"})
    secrets = secret_files(repo.workspace)
    for number, name in enumerate([".env", "sub/settings.yml", ".env.local"]):
        repo.write({name: f"password: {VALUE}{number}\n"})
        repo.git("stash", "-uq")
    secrets.refresh()
    assert secrets.values == {f"{VALUE}{number}" for number in range(3)}


def test_credentials_in_a_file_that_gits_config_includes_are_reported(repo, tmp_path):
    (tmp_path / "ci config").write_text(f"[http]\n\textraheader = PRIVATE-TOKEN: {VALUE}\n")
    repo.git("config", f"includeIf.gitdir:{repo.path}/.git.path", str(tmp_path / "ci config"))
    secrets = secret_files(Workspace(repo.path, repo.path))
    secrets.present()
    assert VALUE in secrets.values


def test_a_copy_that_has_lost_its_dot_has_a_secret_name():
    assert all(map(is_secret_path, ["env.bak", "ENV.old", "env_backup"]))
    assert not any(map(is_secret_path, ["bin/env", "env.py", "env.example.bak"]))


def test_the_values_of_a_secret_file_that_is_only_staged_are_reported(repo):
    repo.commit({"test.env": "LOGIN=public-Value-1234\n"})
    repo.write({".env": f"LOGIN={VALUE}\n"})
    repo.git("add", "-A")
    secrets = secret_files(Workspace(repo.path, repo.path))
    secrets.present()
    assert secrets.values == {VALUE}


def test_a_scan_keeps_the_list_of_protected_names_current(repo):
    repo.write({"a/.agent-tui/config.toml": "", "b/.GIT": "", "node_modules/c/.git/HEAD": ""})
    secrets = secret_files(Workspace.around(repo.path))

    def listed():
        secrets.find([repo.path])
        return {path.relative_to(repo.path).as_posix() for path in secrets.protected_names()}

    assert listed() == {".git", "a/.agent-tui", "b/.GIT"}
    (repo.path / "a").rename(repo.path / "moved")
    repo.write({"new/deep/.git/HEAD": ""})
    assert listed() == {".git", "moved/.agent-tui", "b/.GIT", "new/deep/.git"}
    secrets.close()


@pytest.mark.parametrize(
    "name", [".npmrc", ".yarnrc.yml", ".pypirc", "_netrc", ".pgpass", ".htpasswd", ".vault-token"]
)
def test_the_quick_filter_lets_through_the_names_of_tools_credentials(name):
    assert is_secret_path(name) and is_secret_path(f"{name.upper()}.bak")
