"""Drives a headless Chromium that can reach only the hosts that the rules allow.

Needs the `browser` extra.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agent_tui.core.extension import Parts
from agent_tui.core.signals import Notice
from agent_tui.util.text import clip, one_line
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.certificates import company_authorities, untrusted_advice
from agent_tui_sandboxes.network.client import MAX_BYTES
from agent_tui_sandboxes.network.dialer import Dialer
from agent_tui_sandboxes.network.gateway import LoopbackProxy
from agent_tui_sandboxes.network.urls import Url
from agent_tui_sandboxes.util import clock
from agent_tui_tools.base import Picture, Result, ToolError
from agent_tui_tools.untrusted import untrusted_result

from .fetch import HostAccess
from .page_text import paged, to_markdown

try:
    from playwright.async_api import BrowserContext, Page, async_playwright
    from playwright.async_api import Error as BrowserError
except ImportError:
    raise ToolError(
        "Browsing needs the `browser` extra: the user can install `agent-tui[browser]`."
    ) from None

_CERTUTIL_SECONDS = 10
MAX_SECONDS = 60.0
ELEMENT_SECONDS = 10.0
_LOAD_SECONDS = 30.0
_SETTLE_SECONDS = 2.0
_OUTLINE_CHARACTERS = 8000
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


@dataclass(frozen=True)
class Action:
    """What one call of `browse` asks for."""

    action: Literal["navigate", "click", "type", "extract", "screenshot"]
    url: str
    selector: str
    text: str
    submit: bool
    page: int


class Browser:
    """One agent's browser, started by its first call."""

    def __init__(self, parts: Parts, tool_name: str) -> None:
        self._parts = parts
        # A page may want dozens of hosts, at any time. The model asks for those that matter.
        self._access = HostAccess(parts, tool_name, may_ask=False)
        self._stack = AsyncExitStack()
        self._context: BrowserContext | None = None

    @property
    def url(self) -> Url | None:
        with suppress(ValueError):
            if self._context and self._context.pages:
                return Url.parse(self._context.pages[-1].url)
        return None

    async def act(self, step: int, needs: Sequence[Need], call: Action) -> Result:
        self._access.renew(step, needs, keep=call.action != "navigate")
        try:
            page = await self._page()
            async with clock.timeout(MAX_SECONDS):
                return await self._perform(page, call)
        except BrowserError as error:
            is_untrusted = "ERR_CERT_AUTHORITY_INVALID" in error.message
            advice = f"[The certificate is not trusted. {authority_advice()}.]\n" if is_untrusted else ""
            # Playwright's messages quote the page.
            return untrusted_result(clip(error.message, 1500), ok=False, remark=advice + self._refusals())
        except TimeoutError:
            await self.close()
            raise ToolError(f"The page hung for {MAX_SECONDS:g} s, so the browser was closed.") from None

    async def close(self) -> None:
        self._context = None
        with suppress(BrowserError):
            await self._stack.aclose()

    async def _page(self) -> Page:
        """The newest tab, so that a link which opens one is followed."""
        if not (self._context and self._context.browser and self._context.browser.is_connected()):
            await self.close()
            program = find_chromium(self._parts.config.settings.web.chromium)
            try:
                self._context = await launch(self._stack, program, self._access.dialer)
            except BrowserError as error:
                await self.close()
                raise ToolError(f"{program} did not start: {clip(error.message, 1500)}") from None
            self._context.set_default_timeout(ELEMENT_SECONDS * 1000)
            self._context.set_default_navigation_timeout(_LOAD_SECONDS * 1000)
        return self._context.pages[-1] if self._context.pages else await self._context.new_page()

    async def _perform(self, page: Page, call: Action) -> Result:
        element = page.locator(call.selector or "html").first
        match call.action:
            case "navigate":
                for other in page.context.pages[:-1]:
                    await other.close()
                response = await page.goto(str(Url.parse(call.url)), wait_until="domcontentloaded")
                return await self._outline(response.status if response else 200)
            case "click":
                await element.click()
                return await self._outline()
            case "type":
                await element.fill(call.text)
                if call.submit:
                    await element.press("Enter")
                return await self._outline()
            case "extract":
                html = await element.evaluate("(node, most) => node.outerHTML.slice(0, most)", MAX_BYTES)
                text = await asyncio.to_thread(to_markdown, str(html)[:MAX_BYTES], page.url)
                return paged(f"URL: {one_line(page.url, 2000)}", text, call.page, remark=self._refusals())
            case "screenshot":
                return self._save_screenshot(
                    await (element.screenshot() if call.selector else page.screenshot())
                )

    async def _outline(self, status: int = 200) -> Result:
        with suppress(BrowserError):
            await (await self._page()).wait_for_load_state("networkidle", timeout=_SETTLE_SECONDS * 1000)
        page = await self._page()
        outline = clip(await page.locator(":root").aria_snapshot(), _OUTLINE_CHARACTERS)
        content = f"URL: {one_line(page.url, 2000)}\nTitle: {one_line(await page.title())}\n\n{outline}"
        failure = f"[The answer had status {status}.]\n" if status >= 400 else ""
        return untrusted_result(content, ok=not failure, remark=(failure + self._refusals()).strip())

    def _save_screenshot(self, image: bytes) -> Result:
        folder = self._parts.journal.store.output_folder(self._parts.journal.id)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, path = tempfile.mkstemp(".png", "screenshot-", folder)
        with os.fdopen(descriptor, "wb") as file:
            file.write(image)
        (self._parts.parent or self._parts).bus.publish(Notice(f"Screenshot saved: {path}", "info"))
        shown = untrusted_result(
            "The screenshot.", remark=f"[Saved for the user to open: {path}]", screenshot=path
        )
        return replace(shown, images=[Picture("screenshot.png", image)])

    def _refusals(self) -> str:
        if not self._access.refused:
            return ""
        refused = one_line(", ".join(self._access.refused), 600)
        return f"[The network rules refused: {refused}. If the page needs one, repeat with it in `hosts`.]"


def find_chromium(setting: str | None) -> str:
    for name in [os.path.expanduser(setting)] if setting else _PROGRAMS:
        if program := shutil.which(name):
            return program
    missing = f"web.chromium is {setting!r}, which is not a program" if setting else "Chromium is not on PATH"
    raise ToolError(f"{missing}. The user can install it, or give its path as `chromium` under [web].")


async def launch(stack: AsyncExitStack, program: str, dialer: Dialer) -> BrowserContext:
    """Starts Chromium with a fresh profile. Playwright ends it when our process ends, even in a crash."""
    proxy = LoopbackProxy(dialer)
    stack.push_async_callback(proxy.close)
    address = await proxy.start()
    home = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="agent-tui-browser-", ignore_cleanup_errors=True)
    )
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
            "username": proxy.user,
            "password": proxy.password,
        },
    )
    stack.push_async_callback(browser.close)
    return await browser.new_context(accept_downloads=False, service_workers="block")


def add_authorities(home: Path) -> None:
    """Adds the company's certificate authorities to the browser's temporary home. Blocking."""
    certutil = shutil.which("certutil") if sys.platform == "linux" else None
    if certutil is None:
        return
    folder = home / ".pki/nssdb"
    for number, pem in enumerate(company_authorities()):
        folder.mkdir(parents=True, exist_ok=True)
        command = [certutil, "-d", f"sql:{folder}", "-A", "-a", "-t", "C,,", "-n", f"company-{number}"]
        # One that certutil rejects stays untrusted, and the others still count.
        subprocess.run(
            [*command, "-f", os.devnull], input=pem.encode(), capture_output=True, timeout=_CERTUTIL_SECONDS
        )


def authority_advice() -> str:
    if sys.platform != "linux":
        return "If your company has its own certificate authority, add it to the system's keychain"
    if shutil.which("certutil"):
        return untrusted_advice()
    return f"{untrusted_advice()}. For Chromium, also install certutil (libnss3-tools or nss-tools)"
