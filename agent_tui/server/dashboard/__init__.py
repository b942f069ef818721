"""Serves the dashboard's static files. They contain no data, so they need no token."""

from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response

ASSETS = Path(__file__).with_name("assets")
# The system's MIME table may be missing or wrong, and browsers refuse a module of the wrong type.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser itself refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Cross-Origin-Opener-Policy": "same-origin"}


def mount(app: FastAPI) -> None:
    """Serves the page at / and its files under /assets/."""
    files = {path.name: path.read_bytes() for path in ASSETS.iterdir() if path.suffix in _TYPES}

    async def serve(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in files:
            raise HTTPException(404)
        return Response(files[name], media_type=_TYPES[Path(name).suffix], headers=_HEADERS)

    for route in ("/", "/assets/{name}"):
        app.add_api_route(route, serve, methods=["GET", "HEAD"], include_in_schema=False)
