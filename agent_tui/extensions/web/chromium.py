"""Starts a Chromium that trusts the company's authorities and can reach only the gateway's proxy."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui_sandboxes.network.certificates import company_authorities, untrusted_advice
from agent_tui_sandboxes.network.dialer import Dialer
from agent_tui_sandboxes.network.gateway import LoopbackProxy
from agent_tui_tools.base import ToolError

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


try:
    from playwright.async_api import BrowserContext, async_playwright
    from playwright.async_api import Error as BrowserError
except ImportError:
    raise ToolError(
        "Browsing needs the `browser` extra: the user can install `agent-tui[browser]`."
    ) from None

__all__ = ["BrowserError", "find_chromium", "launch"]

_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FLAGS = (
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-first-run", "--disable-gpu"),
    "--autofill-server-url=about:blank",  # or it reports the shape of every form to Google
    # What could go round a proxy: name look-ups, and UDP.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_VARIABLES = ("PATH", "LANG", "TZ", "TMPDIR")


def find_chromium(setting: str | None) -> str:
    for name in [os.path.expanduser(setting)] if setting else _PROGRAMS:
        if program := shutil.which(name):
            return program
    missing = f"web.chromium is {setting!r}, which is not a program" if setting else "Chromium is not on PATH"
    raise ToolError(f"{missing}. The user can install it, or give its path as `chromium` under [web].")


async def launch(stack: AsyncExitStack, program: str, dialer: Dialer) -> BrowserContext:
    """A fresh profile. Playwright's driver ends the browser when our pipe to it closes, however we end."""
    listener = LoopbackProxy(dialer)
    stack.push_async_callback(listener.close)
    address = await listener.start()
    home = stack.enter_context(TemporaryDirectory(prefix="agent-tui-browser-", ignore_cleanup_errors=True))
    await asyncio.to_thread(add_authorities, Path(home))
    playwright = await stack.enter_async_context(async_playwright())
    browser = await playwright.chromium.launch(
        executable_path=program,
        args=_FLAGS,
        env={"HOME": home, **{name: os.environ[name] for name in _VARIABLES if name in os.environ}},
        chromium_sandbox=os.geteuid() != 0,  # it cannot start as root with one
        proxy={
            "server": address,
            "bypass": "<-loopback>",  # otherwise loopback is reached directly
            "username": listener.user,
            "password": listener.password,
        },
    )
    stack.push_async_callback(browser.close)
    return await browser.new_context(accept_downloads=False, service_workers="block")
