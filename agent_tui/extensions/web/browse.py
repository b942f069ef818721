from typing import Literal

from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Prepared, Result, Tool, ToolError

from .tools import WebService, parse_url

_REQUIRED = {"navigate": "url", "click": "selector", "type": "selector"}


class Browse(Tool):
    """Drive a real browser, for pages that need scripts or input; otherwise use web_fetch. navigate, click
    and type give the page's outline by role and name, and extract gives its text as Markdown. The browser
    runs outside the sandbox: a sandbox's server needs publish_port, and the user's allow rule
    net(127.0.0.1/32:PORT)."""

    tool_name = "browse"
    on_demand = True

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
