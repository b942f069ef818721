"""Makes commands in a sandbox trust the company's certificate authorities, beside the usual ones."""

from pathlib import Path

from agent_tui_sandboxes.network.certificates import SYSTEM_BUNDLES, VARIABLES, company_bundle

CA_FILE = Path("/sandbox/authorities.pem")
_JOINED_CA_FILE = "/dev/shm/.authorities.pem"  # writable under every backend, and out of the way of /tmp
_TOOL_CA_VARIABLES = ("GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE")
_CA_NAMES = [name for name in (*VARIABLES, *_TOOL_CA_VARIABLES) if name != "SSL_CERT_DIR"]

# Most of the variables replace a program's store, so the file must also hold what the image trusted.
CA_PREAMBLE = f"""
for _at_file in {CA_FILE} {" ".join(SYSTEM_BUNDLES)} {" ".join(f'"${{{name}-}}"' for name in _CA_NAMES)}; do
  if [ -f "$_at_file" ]; then cat "$_at_file"; echo; fi
done > {_JOINED_CA_FILE}
export {" ".join(f"{name}={_JOINED_CA_FILE}" for name in _CA_NAMES)}
"""


def _ca_bundle() -> str | None:
    """What to mount. None where there is no such authority, and so nothing to change. Blocking."""
    return company_bundle(_TOOL_CA_VARIABLES)
