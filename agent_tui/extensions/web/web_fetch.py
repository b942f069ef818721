from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Prepared, Result, Tool

from .tools import WebService, parse_url


class WebFetch(Tool):
    """Read a web page as Markdown, or a text or JSON address as it is. Runs no scripts. Long content comes
    in pages."""

    tool_name = "web_fetch"
    read_only = True
    on_demand = True

    url: str = Field(description="http:// or https://")
    page: int = Field(default=1, ge=1)

    async def prepare(self, context: Context) -> Prepared:
        url = parse_url(self.url)
        return Prepared(title=str(url), needs=[Need("net", url.target)], payload=url)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        web = context.service(WebService)
        return await web.fetch(context.step, prepared.needs, prepared.payload, self.page)
