"""Starts a Chromium whose only way out is the gateway's proxy."""

import asyncio
import os
import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui_sandboxes.network.dialer import Dialer
from agent_tui_sandboxes.network.listener import Listener
from agent_tui_tools.base import ToolError

from .authorities import add_authorities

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
    listener = Listener(dialer)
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
