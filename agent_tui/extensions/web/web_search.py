from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Prepared, Result, Tool

from .tools import WebService


class WebSearch(Tool):
    """Search the web. Gives titles, addresses and snippets; read a result with web_fetch."""

    tool_name = "web_search"
    read_only = True
    on_demand = True

    query: str = Field(pattern=r"\S", max_length=400)
    count: int = Field(default=5, ge=1, le=10)

    async def prepare(self, context: Context) -> Prepared:
        address = context.service(WebService).search_address()
        return Prepared(title=" ".join(self.query.split()), needs=[Need("net", address.target)])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        web = context.service(WebService)
        return await web.search(context.step, prepared.needs, prepared.title, self.count)
