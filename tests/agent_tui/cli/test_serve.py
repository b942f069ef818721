import json

import httpx
import pytest

from agent_tui.testbed import Provider, say, sh
from tests.support.service import bearer, serve_process


@pytest.mark.bwrap
def test_one_command_in_a_repository_gives_a_key_and_a_working_service(repo, home):
    with Provider([sh("echo made > made.txt"), say("Done.")]) as provider:
        flags = ["--sandbox", "bwrap", *provider.flags()]
        with (
            serve_process(repo.path, *flags, environment=provider.environment()) as process,
            httpx.Client(
                base_url=process.url, headers=bearer(process.key), timeout=150, trust_env=False
            ) as client,
        ):
            path = client.post("/v1/runs", json={"repository": "my-repo", "prompt": "Go."}).headers[
                "Location"
            ]
            assert '"reason":"finished"' in client.get(f"{path}/events").text
            assert "+made" in client.get(f"{path}/patch").text
    assert process.url.startswith("http://127.0.0.1:")
    assert process.returncode == 0
    assert not any(process.key.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_keys_are_created_listed_and_revoked(agent):
    assert "There is no key" in agent("serve", "keys").out
    token = agent("serve", "keys", "create", "alice", "--note", "laptop").out.strip()
    other = json.loads(agent("serve", "keys", "create", "bob", "--days", "7", "--json").out)
    assert agent("serve", "keys", "revoke", token).code == 0

    listed = json.loads(agent("serve", "keys", "list", "--json").out)
    assert [(key["user"], key["status"]) for key in listed] == [("alice", "revoked"), ("bob", "active")]
    assert other["expires"] == pytest.approx(other["created"] + 7 * 86_400, abs=60)
    table = agent("serve", "keys", "list").out
    assert "laptop" in table
    assert token not in table
    for wrong in (["revoke", "zz"], ["revoke", ""], ["create", ""], ["create", "a", "--days", "nan"]):
        assert agent("serve", "keys", *wrong).code == 2


def test_check_shows_flags_over_the_file_and_warns_of_risks(agent, repo, home):
    text = f'version = 1\nhost = "0.0.0.0"\nsettings.mode = "edit"\nrepositories.shop.source = "{repo.path}"'
    (home / "server.toml").write_text(text)
    run = agent("serve", "--sandbox", "local", "--repository", "https://example.org/team/lib.git", "check")
    assert run.out.splitlines() == [
        f"shop: {repo.path}, edit mode, local",
        "lib: https://example.org/team/lib.git, edit mode, local",
    ]
    assert "unencrypted" in run.err
    assert "shop has no sandbox" in run.err


def test_check_names_what_the_operators_own_config_opens_to_every_user(agent, home):
    profile = 'sandbox_profiles.standard = { mounts = ["~/data:rw"], variables = ["GH_TOKEN", "CI=1"] }'
    (home / "config.toml").write_text(f'allow = ["host(gh *)", "shell(make)"]\n{profile}')
    expected = "can also use the rule host(gh *), the folder ~/data:rw, the variable GH_TOKEN."
    assert expected in agent("serve", "check").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--repository", ".."], "is not the top of a git repository"),
        (["--repository", "missing"], "is not the top of a git repository"),
        (["--repository", "https://me:pw@example.org/a.git"], "holds a password"),
        (["--api-base", "https://me:pw@example.org"], "holds a password"),
        (["--config", "missing.toml"], "does not exist"),
        (["--port", "99999"], "`port` is wrong"),
        (["--sandbox-profile", "missing"], "no sandbox profile"),
        (["--add-dir", "/"], "with all users' files"),
        (["--trust"], "trust it there"),
    ],
)
def test_what_cannot_be_served_is_refused_before_the_start(agent, arguments, message):
    run = agent("serve", *arguments, "check")
    assert run.code == 2
    assert message in run.err
