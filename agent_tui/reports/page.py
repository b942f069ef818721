"""The skeleton and base styles of every HTML report. A page runs nothing and fetches nothing."""

from html import escape
from importlib.resources import files
from importlib.resources.abc import Traversable

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><p class="label">{label}</p><h1>{title}</h1>{header}</header>
<main>
{main}
</main>
</body>
</html>
"""


def html_page(*, title: str, label: str, header_html: str, main_html: str, stylesheet: Traversable) -> str:
    """A whole HTML page, with `label` above the title. The caller must escape the two `_html` arguments."""
    sheets = (files(__package__) / "page.css", stylesheet)
    style = "\n".join(sheet.read_text("utf-8") for sheet in sheets)
    return _PAGE.format(
        title=escape(title), label=escape(label), style=style, header=header_html, main=main_html
    )
