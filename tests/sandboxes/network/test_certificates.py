import os
import ssl
from urllib.error import URLError
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import certifi
import pytest

from agent_tui_sandboxes.network import certificates
from agent_tui_sandboxes.network.certificates import (
    VARIABLES,
    company_authorities,
    tls_context,
    untrusted_advice,
)
from tests.support.web import reply, serving


@pytest.fixture
def fetch(authority):
    with serving() as site:
        site.pages = {"/": reply("ibis")}
        url = authority.secure(site)
        yield lambda: build_opener(ProxyHandler({}), HTTPSHandler(context=tls_context())).open(url).read()


@pytest.mark.parametrize("variable", VARIABLES)
def test_an_authority_is_trusted_once_a_variable_names_it(authority, fetch, monkeypatch, variable):
    with pytest.raises(URLError) as caught:
        fetch()
    assert isinstance(caught.value.reason, ssl.SSLCertVerificationError)
    monkeypatch.setenv(variable, str(authority.pem.parent if variable == "SSL_CERT_DIR" else authority.pem))
    assert fetch() == b"ibis"


def test_the_systems_store_is_trusted(authority, fetch, monkeypatch):
    monkeypatch.setattr(certificates, "SYSTEM_BUNDLES", [authority.pem])
    assert fetch() == b"ibis"


def test_a_bad_path_is_named_and_stops_nothing_else(authority, fetch, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such.pem")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.pem))
    assert fetch() == b"ibis" and "SSL_CERT_FILE names /no/such.pem" in untrusted_advice()


def test_the_companys_authorities_hold_no_public_one_and_no_key(authority, tmp_path, monkeypatch):
    assert company_authorities() == []
    pem = authority.pem.read_text()
    mixed = tmp_path / "mixed.pem"
    mixed.write_text((tmp_path / "ca.key").read_text() + pem + certifi.contents(), newline="\r\n")
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("CURL_CA_BUNDLE", f"{mixed}:{tmp_path / 'pipe'}")
    assert company_authorities() == [pem]


def test_an_authority_that_was_added_to_the_system_is_the_companys(authority, tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "ANCHOR_FOLDERS", [str(tmp_path)])
    assert authority.pem.read_text() in company_authorities()
