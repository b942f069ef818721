"""The text of a PDF, page by page."""

import io
from collections.abc import Iterator

from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError

from ..errors import SandboxError

MAX_PAGES = 2000
_NO_TEXT = "[No text on this page: it is blank, a drawing or a scan.]"


def lines(data: bytes) -> Iterator[str]:
    reader = _unlocked(data)
    count = len(reader.pages)
    if count > MAX_PAGES:
        yield f"[Only the first {MAX_PAGES:,} of {count:,} pages are read.]"
    has_text = False
    for number, page in enumerate(reader.pages[:MAX_PAGES], 1):
        text = _text(page)
        has_text = has_text or bool(text)
        yield f"## Page {number} of {count}\n{text or _NO_TEXT}"
    if not has_text:
        raise SandboxError(
            "It has no text, so it is probably scanned. Run OCR on it, or turn a page into an image "
            "(`pdftoppm -png`) and read that."
        )


def _unlocked(data: bytes) -> PdfReader:
    try:
        reader = PdfReader(io.BytesIO(data))
        # Many files are encrypted only to forbid printing, and open with an empty password.
        if not reader.is_encrypted or reader.decrypt(""):
            return reader
    except DependencyError:
        raise SandboxError("It is encrypted with AES, which needs the `cryptography` package.") from None
    raise SandboxError("It is encrypted. Ask the user for a copy without a password.")


def _text(page: PageObject) -> str:
    try:
        return page.extract_text().strip()
    except MemoryError:
        raise
    except Exception as error:  # one bad page should not cost the others
        return f"[This page cannot be read: {str(error)[:200]}]"
