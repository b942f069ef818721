"""Makes Chromium trust the company's certificate authorities. On Linux it reads only an NSS database."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from agent_tui_sandboxes.network.certificates import company_authorities, untrusted_advice

_SECONDS = 10


def add_authorities(home: Path) -> None:
    """Writes the database into the browser's own empty home. Blocking."""
    certutil = shutil.which("certutil") if sys.platform == "linux" else None
    if certutil is None:
        return
    folder = home / ".pki/nssdb"
    for number, pem in enumerate(company_authorities()):
        folder.mkdir(parents=True, exist_ok=True)
        command = [certutil, "-d", f"sql:{folder}", "-A", "-a", "-t", "C,,", "-n", f"company-{number}"]
        # One that certutil rejects stays untrusted, and the others still count.
        subprocess.run(
            [*command, "-f", os.devnull], input=pem.encode(), capture_output=True, timeout=_SECONDS
        )


def authority_advice() -> str:
    if sys.platform != "linux":
        return "If your company has its own certificate authority, add it to the system's keychain"
    if shutil.which("certutil"):
        return untrusted_advice()
    return f"{untrusted_advice()}. For Chromium, also install certutil (libnss3-tools or nss-tools)"
