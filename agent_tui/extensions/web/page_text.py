"""Converts a response to text or Markdown for the model, and splits it into pages."""

import codecs
import re
import time
from contextlib import suppress
from email.message import Message
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from agent_tui.util.text import decode_for_model
from agent_tui_tools.base import Result, ToolError
from agent_tui_tools.untrusted import untrusted_result

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

PAGE_CHARACTERS = 20_000
MAX_FORMATTING_SECONDS = 5.0
_HTML = ("text/html", "application/xhtml+xml")
_NOT_TEXT = re.compile(r"(?:image|audio|video|font)/(?!svg)|application/pdf")
_DECLARED = re.compile(rb"""<(?:meta|\?xml)[^>]{0,200}(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.I)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NOISE_TAGS = {"title", "script", "style", "noscript", "template", "svg", "canvas", "iframe", "nav", "select"}
_NOISE_ROLES = {"navigation", "banner", "contentinfo", "search"}
_UNSEEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)


def readable(body: bytes, content_type: str, url: str) -> str:
    header = Message()
    header["content-type"] = content_type.encode("ascii", "replace").decode()
    kind = header.get_content_type()
    is_html = kind in _HTML or (not content_type and bool(re.match(rb"(?i)\s*<(!doctype )?html", body)))
    declared = _DECLARED.search(body[:4096]) if is_html or kind.endswith("xml") else None
    text = _decoded(body, header.get_content_charset() or (declared[1].decode() if declared else None))
    if _NOT_TEXT.match(kind) or "\0" in text[:4096]:
        raise ToolError(
            f"That is not text ({kind[:40]}, {len(body):,} bytes). Download it with a command if you need it."
        )
    return to_markdown(text, url) if is_html else text


def _decoded(body: bytes, charset: str | None) -> str:
    if charset and not body.startswith(_MARKS):
        with suppress(LookupError, ValueError):
            # Browsers read these two as Windows-1252, and pages rely on it.
            is_latin = codecs.lookup(charset).name in ("iso8859-1", "ascii")
            return body.decode("cp1252" if is_latin else charset, errors="replace")
    return decode_for_model(body)


def to_markdown(html: str, url: str) -> str:
    try:
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter
    except ImportError:
        raise ToolError(
            "Reading HTML needs the `web` extra: the user can install `agent-tui[web]`."
        ) from None
    soup = BeautifulSoup(f"<div>{html}</div>", "html.parser")
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    base = soup.find("base", href=True)
    base_url = _absolute(url, str(base["href"])) if base else url
    content = _content(soup)
    for tag, attribute in (("a", "href"), ("img", "src")):
        for element in content.find_all(tag):
            element[attribute] = _absolute(base_url, str(element.get(attribute, "")))
    deadline = time.thread_time() + MAX_FORMATTING_SECONDS

    class Converter(MarkdownConverter):
        """A converter that stops at the deadline.

        A numbered list takes quadratic time, and a thread cannot be killed.
        """

        def process_tag(self, *arguments: Any, **named: Any) -> Any:
            if time.thread_time() >= deadline:
                raise TimeoutError
            return super().process_tag(*arguments, **named)  # type: ignore[misc]

    converter = Converter(heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(content)
    except (RecursionError, TimeoutError):
        text = content.get_text("\n", strip=True)
    text = re.sub(r"\n{3,}", "\n\n", text).strip() or "[No text. The page may need scripts.]"
    return f"Title: {title}\n\n{text}" if title else text


def _content(soup: "BeautifulSoup") -> "Tag":
    for element in soup.find_all(_is_noise):
        element.extract()
    main = soup.find("main") or soup.find(role="main")
    if main and main.get_text(strip=True):
        return main
    for element in soup.find_all(["header", "footer", "aside"]):
        if not element.find_parent(["article", "section"]) and not element.find("h1"):
            element.extract()
    return soup


def _is_noise(element: "Tag") -> bool:
    if element.name in ("html", "body"):
        return False  # often hidden only until a script has run
    is_hidden = element.has_attr("hidden") or bool(_UNSEEN.search(str(element.get("style", ""))))
    return is_hidden or element.name in _NOISE_TAGS or element.get("role") in _NOISE_ROLES


def _absolute(base: str, reference: str) -> str:
    """A link's absolute URL. Empty if it cannot be fetched, as with inline data or a `#fragment`."""
    with suppress(ValueError):
        address = urljoin(base, reference)
        if reference[:1] not in ("", "#") and address.startswith(("http://", "https://")):
            return address
    return ""


def paged(heading: str, text: str, page: int, *, ok: bool = True, remark: str = "", **details: Any) -> Result:
    """One page of untrusted text. A page breaks at a line end where one is near."""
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
