import shutil

import pytest

from agent_tui_sandboxes.network.certificates import public_authorities
from tests.support.sandboxes import BWRAP, DOCKER, DOCKER_IN_A_VM

SERVE_AND_FETCH = """
openssl s_server -quiet -www -accept 127.0.0.1:8443 -cert site.pem -key /tmp/tls >/dev/null 2>&1 &
curl -sS --retry 20 --retry-connrefused --retry-delay 1 -o /dev/null -w '%{http_code}' https://127.0.0.1:8443
"""


@pytest.mark.parametrize("kind", [BWRAP, DOCKER, DOCKER_IN_A_VM])
async def test_commands_get_the_named_authority_beside_the_public_ones(boxes, authority, monkeypatch, kind):
    pem = authority.pem.read_text()
    authority.pem.write_text(authority.pem.with_suffix(".key").read_text() + pem)
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.pem))
    box = await boxes.open(kind)
    for variable, read_only in [("SSL_CERT_FILE", False), ("GIT_SSL_CAINFO", True)]:
        bundle = await box.says(f'cat "${variable}"', read_only=read_only)
        assert pem in bundle and public_authorities()[0] in bundle and "PRIVATE KEY" not in bundle


@pytest.mark.bwrap
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_curl_trusts_an_authority_that_only_node_was_told_of(boxes, repo, authority, monkeypatch):
    folder = authority.pem.parent
    repo.write({"site.pem": (folder / "site.pem").read_text()})
    key = f"echo '{(folder / 'site.key').read_text()}' > /tmp/tls"  # in the workspace it would be hidden
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.pem))
    assert (await (await boxes.open("bwrap")).says(key + SERVE_AND_FETCH)).endswith("200")


@pytest.mark.bwrap
async def test_without_such_an_authority_nothing_is_set(boxes, authority):
    assert await (await boxes.open("bwrap")).says('echo "${SSL_CERT_FILE-unset}"') == "unset"
