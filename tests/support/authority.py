"""A company's certificate authority, and a certificate for 127.0.0.1 and docs.test that it has signed."""

import shutil
import ssl
import subprocess

import pytest

from agent_tui_sandboxes.network import certificates

_NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
_SUBJECTS = {
    "ca": "-subj /CN=Company",
    "site": "-subj /CN=site -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    " -addext subjectAltName=IP:127.0.0.1,DNS:docs.test",
}


class Authority:
    def __init__(self, folder):
        self.pem = folder / "ca.pem"
        for name, options in _SUBJECTS.items():
            words = f"{_NEW} -keyout {name}.key -out {name}.pem {options}"
            subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(folder / "site.pem", folder / "site.key")

    def secure(self, server):
        """Makes a running HTTP server speak TLS, and gives its URL."""
        accept = server.get_request

        def accept_tls():
            connection, address = accept()
            return self._context.wrap_socket(connection, server_side=True), address

        server.get_request = accept_tls
        return f"https://127.0.0.1:{server.server_port}"


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """A certificate authority that nothing trusts yet."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    for name in (*certificates.VARIABLES, "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(certificates, "ANCHOR_FOLDERS", ())
    return Authority(tmp_path)
