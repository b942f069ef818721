"""Recognises documents, and returns their text in pages. A child process does the parsing."""

import asyncio
import io
from pathlib import PurePosixPath

from ..errors import SandboxError
from ..files.handle import Files, fingerprint_of
from ..files.pages import Page, count_lines, read_page
from ..util.child_process import run_in_child
from ..util.encoding import Encoding, printable
from .convert import convert
from .images import image_type

MAX_DOCUMENT_BYTES = 50_000_000
SECONDS = 40
_HEAD_BYTES = 1024
_OFFICE = {".docx": "DOCX", ".xlsx": "XLSX", ".xlsm": "XLSX"}
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the wrapper of a newer file that has a password
_KEPT = 4

_converted: dict[tuple[str, str], str] = {}  # by kind and content, so that a further page is not parsed anew


async def kind_of(files: Files, name: str) -> str | None:
    """The kind of document: PDF, DOCX, XLSX, notebook or image. None for others, such as text named .pdf."""
    async with files.hold(name) as held:
        head = await asyncio.to_thread(held.file.read, _HEAD_BYTES)
    suffix = PurePosixPath(name).suffix.lower()
    if head.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in head):
        return "PDF"
    if head.startswith(_OLD_OFFICE) and suffix in (*_OFFICE, ".doc", ".xls"):
        raise SandboxError(
            f"{name} is encrypted, or in the old binary Office format. "
            "Ask the user for a copy saved as .docx or .xlsx, without a password."
        )
    if head.startswith(_ZIP):
        return _OFFICE.get(suffix)
    if suffix == ".ipynb" and head:
        return "notebook"
    return "image" if image_type(head) else None


async def read_bytes(files: Files, name: str) -> bytes:
    async with files.hold(name) as held:
        data = await asyncio.to_thread(held.file.read, MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise SandboxError(
            f"{name} is over the {MAX_DOCUMENT_BYTES // 10**6} MB that are read. Use the shell."
        )
    return data


async def read_document(files: Files, name: str, kind: str, first: int, limit: int) -> Page:
    """Converts a document to text and returns one page, like `Files.read_page` but with no fingerprint."""
    data = await read_bytes(files, name)
    key = (kind, await asyncio.to_thread(fingerprint_of, data))
    text = _converted.pop(key, None)
    if text is None:
        try:
            text = await run_in_child(convert, {"kind": kind}, data, seconds=SECONDS)
        except SandboxError as error:
            raise SandboxError(printable(f"{name} cannot be read as {kind}. {error}")) from None
    _converted[key] = text
    if len(_converted) > _KEPT:
        del _converted[next(iter(_converted))]
    return await asyncio.to_thread(_page, text, first, limit)


def _page(text: str, first: int, limit: int) -> Page:
    total = count_lines(text)
    first = first if first > 0 else max(1, total + first + 1)
    page = read_page(io.BytesIO(printable(text).encode()), Encoding(), first, limit)
    page.total = total
    return page
