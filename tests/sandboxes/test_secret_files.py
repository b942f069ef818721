import os

import pytest

from agent_tui_sandboxes.secrets import SecretFiles, is_secret_path
from agent_tui_sandboxes.workspace import Workspace
from tests.support.fixtures import Repo

PRIVATE = "-----BEGIN " + "PRIVATE KEY-----\n"


def secret_files(workspace, opens=(), denied=()):
    return SecretFiles(workspace, lambda path: path in opens, lambda path: path in denied)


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
