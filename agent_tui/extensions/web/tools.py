"""What the web tools need of the application, and what they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.urls import Url
from agent_tui_tools.base import Result, ToolError
from agent_tui_tools.untrusted import untrusted_result

if TYPE_CHECKING:
    from .browse import Browse

PAGE_CHARACTERS = 20_000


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
