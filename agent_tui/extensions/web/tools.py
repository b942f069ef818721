"""The tools `web_fetch`, `web_search` and `browse`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.urls import Url
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError, Traits
from agent_tui_tools.untrusted import untrusted_result

PAGE_CHARACTERS = 20_000
_REQUIRED = {"navigate": "url", "click": "selector", "type": "selector"}


class WebService(ABC):
    """`needs` are those that the call was admitted with. Any other host is still to be decided."""

    @abstractmethod
    async def fetch(self, step: int, needs: Sequence[Need], url: Url, page: int) -> Result: ...

    @abstractmethod
    def search_address(self) -> Url:
        """Raises ToolError if a search cannot be made."""

    @abstractmethod
    async def search(self, step: int, needs: Sequence[Need], query: str, count: int) -> Result: ...

    @abstractmethod
    def open_page(self) -> Url | None:
        """Where the browser is."""

    @abstractmethod
    async def browse(self, step: int, needs: Sequence[Need], call: "Browse") -> Result: ...


def parse_url(text: str) -> Url:
    try:
        return Url.parse(text)
    except ValueError as error:
        raise ToolError(f"That address cannot be used: {error}.") from None


def paged(heading: str, text: str, page: int, *, ok: bool = True, remark: str = "", **details: Any) -> Result:
    """One page of a text from outside. Pages end at a line's end where there is one near."""
    pages = []
    start = 0
    while len(text) - start > PAGE_CHARACTERS:
        limit = start + PAGE_CHARACTERS
        end = text.rfind("\n", limit - PAGE_CHARACTERS // 5, limit) + 1 or limit
        pages.append(text[start:end])
        start = end
    pages.append(text[start:])
    if page > len(pages):
        raise ToolError(f"There is no page {page}: the last is {len(pages)}.")
    if len(pages) > 1:
        onward = f" Go on with page={page + 1}." if page < len(pages) else ""
        remark = f"[Page {page} of {len(pages)}.{onward}]\n{remark}".strip()
    return untrusted_result(f"{heading}\n\n{pages[page - 1]}".rstrip(), ok=ok, remark=remark, **details)


class WebFetch(Tool):
    """Read a web page as Markdown, or a text or JSON address as it is. Runs no scripts. Long content comes
    in pages."""

    tool_name = "web_fetch"
    read_only = True
    on_demand = True
    tool_display = Display(kind="fetch")
    tool_traits = Traits(uses_network=True)

    url: str = Field(description="http:// or https://")
    page: int = Field(default=1, ge=1)

    async def prepare(self, context: Context) -> Prepared:
        url = parse_url(self.url)
        return Prepared(title=str(url), needs=[Need("net", url.target)], payload=url)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        web = context.service(WebService)
        return await web.fetch(context.step, prepared.needs, prepared.payload, self.page)


class WebSearch(Tool):
    """Search the web. Gives titles, addresses and snippets; read a result with web_fetch."""

    tool_name = "web_search"
    read_only = True
    on_demand = True
    tool_display = Display(kind="fetch")
    tool_traits = Traits(uses_network=True)

    query: str = Field(pattern=r"\S", max_length=400)
    count: int = Field(default=5, ge=1, le=10)

    async def prepare(self, context: Context) -> Prepared:
        address = context.service(WebService).search_address()
        return Prepared(title=" ".join(self.query.split()), needs=[Need("net", address.target)])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        web = context.service(WebService)
        return await web.search(context.step, prepared.needs, prepared.title, self.count)


class Browse(Tool):
    """Drive a real browser, for pages that need scripts or input; otherwise use web_fetch. navigate, click
    and type give the page's outline by role and name, and extract gives its text as Markdown. The browser
    runs outside the sandbox: a sandbox's server needs publish_port, and the user's allow rule
    net(127.0.0.1/32:PORT)."""

    tool_name = "browse"
    on_demand = True
    tool_display = Display(kind="fetch")
    tool_traits = Traits(uses_network=True)

    action: Literal["navigate", "click", "type", "extract", "screenshot"]
    url: str = Field(default="", description="For navigate")
    selector: str = Field(
        default="", description='Playwright selector: CSS, text=Sign in, role=button[name="Save"]'
    )
    text: str = Field(default="", description="For type; replaces what the field holds")
    submit: bool = Field(default=False, description="Press Enter after typing")
    hosts: list[str] = Field(
        default=[], max_length=20, description="HOST:PORT of further hosts that the page needs, to ask for"
    )
    page: int = Field(default=1, ge=1, description="For extract")

    async def prepare(self, context: Context) -> Prepared:
        required = _REQUIRED.get(self.action)
        if required and not getattr(self, required):
            raise ToolError(f"{self.action} needs `{required}`.")
        url = parse_url(self.url) if self.action == "navigate" else context.service(WebService).open_page()
        if url is None:
            raise ToolError("No page is open. Navigate first.")
        further = [parse_url(host if "://" in host else f"https://{host}").target for host in self.hosts]
        # Looking at a page that is open sends nothing.
        targets = [url.target, *further] if required else further
        return Prepared(self._title(str(url), further), [Need("net", target) for target in targets])

    def _title(self, url: str, further: list[str]) -> str:
        words: list[str] = [self.action]
        if self.action == "type":
            words += [repr(self.text), "and submit in" if self.submit else "in"]
        if self.selector and self.action != "navigate":
            words += [self.selector, "at"]
        words.append(url)
        if further:
            words += ["with", ", ".join(further)]
        return " ".join(words)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await context.service(WebService).browse(context.step, prepared.needs, self)
