"""One browser for an agent, started by its first call."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from agent_tui.core.extension import Parts
from agent_tui.core.signals import Notice
from agent_tui.util.text import clip, one_line
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.client import MAX_BYTES
from agent_tui_sandboxes.network.urls import Url
from agent_tui_sandboxes.util import clock
from agent_tui_tools.base import Picture, Result, ToolError
from agent_tui_tools.untrusted import untrusted_result

from .chromium import BrowserError, authority_advice, find_chromium, launch
from .fetch import HostAccess
from .page_text import to_markdown
from .tools import Browse, paged

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page

MAX_SECONDS = 60.0
ELEMENT_SECONDS = 10.0
_LOAD_SECONDS = 30.0
_SETTLE_SECONDS = 2.0
_OUTLINE_CHARACTERS = 8000


class Browser:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        # A page may want dozens of hosts, at any time. The model asks for those that matter.
        self._permit = HostAccess(parts, Browse.tool_name, may_ask=False)
        self._stack = AsyncExitStack()
        self._context: BrowserContext | None = None

    @property
    def url(self) -> Url | None:
        with suppress(ValueError):
            if self._context and self._context.pages:
                return Url.parse(self._context.pages[-1].url)
        return None

    async def act(self, step: int, needs: Sequence[Need], call: Browse) -> Result:
        self._permit.renew(step, needs, keep=call.action != "navigate")
        try:
            page = await self._page()
            async with clock.timeout(MAX_SECONDS):
                return await self._carry_out(page, call)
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

    async def _page(self) -> "Page":
        """The newest tab, so that a link which opens one is followed."""
        if not (self._context and self._context.browser and self._context.browser.is_connected()):
            await self.close()
            program = find_chromium(self._parts.config.settings.web.chromium)
            try:
                self._context = await launch(self._stack, program, self._permit.dialer)
            except BrowserError as error:
                await self.close()
                raise ToolError(f"{program} did not start: {clip(error.message, 1500)}") from None
            self._context.set_default_timeout(ELEMENT_SECONDS * 1000)
            self._context.set_default_navigation_timeout(_LOAD_SECONDS * 1000)
        return self._context.pages[-1] if self._context.pages else await self._context.new_page()

    async def _carry_out(self, page: "Page", call: Browse) -> Result:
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
                return self._saved(await (element.screenshot() if call.selector else page.screenshot()))

    async def _outline(self, status: int = 200) -> Result:
        with suppress(BrowserError):
            await (await self._page()).wait_for_load_state("networkidle", timeout=_SETTLE_SECONDS * 1000)
        page = await self._page()
        outline = clip(await page.locator(":root").aria_snapshot(), _OUTLINE_CHARACTERS)
        content = f"URL: {one_line(page.url, 2000)}\nTitle: {one_line(await page.title())}\n\n{outline}"
        failure = f"[The answer had status {status}.]\n" if status >= 400 else ""
        return untrusted_result(content, ok=not failure, remark=(failure + self._refusals()).strip())

    def _saved(self, image: bytes) -> Result:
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
        if not self._permit.refused:
            return ""
        refused = one_line(", ".join(self._permit.refused), 600)
        return f"[The network rules refused: {refused}. If the page needs one, repeat with it in `hosts`.]"
