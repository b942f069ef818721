"""An HTTP proxy that serves one request per connection, so that the rules check every request."""

import asyncio
import hmac
import re
from contextlib import closing, suppress

import h11

from ..rules import hosts
from .dialer import Dialer, Refusal, UpstreamProxy
from .streams import Stream, splice

_URL = re.compile(r"http://(?:[^/?#]*@)?(?P<authority>[^/?#]+)(?P<path>[^#]*)(?:#.*)?", re.IGNORECASE)
_HOP_BY_HOP = (b"host", b"connection", b"keep-alive", b"upgrade", b"te")
_CLOSE = (b"Connection", b"close")
_LINGER_SECONDS = 5


class Peer:
    """An h11 connection to the client or the server."""

    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role)

    async def receive(self) -> h11.Event:
        while not isinstance(event := self.http.next_event(), h11.Event):
            self.http.receive_data(await self.stream.read())
        return event

    async def send(self, event: h11.Event) -> None:
        await self.stream.write(self.http.send(event) or b"")


async def serve(stream: Stream, dialer: Dialer, credentials: bytes = b"") -> None:
    client = Peer(stream, h11.SERVER)
    try:
        request = await client.receive()
        if isinstance(request, h11.Request):
            _authenticate(request, credentials)
            await (_tunnel if request.method == b"CONNECT" else _forward)(client, request, dialer)
    except Refusal as refusal:
        await _refuse(client, refusal)
    except (h11.ProtocolError, ValueError) as error:
        await _refuse(client, Refusal(400, f"the proxy cannot read this request: {error}"))
    # Closing with input unread would reset the connection before the client has seen the answer.
    stream.finish()
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await stream.read():
                pass


def _authenticate(request: h11.Request, credentials: bytes) -> None:
    given = dict(request.headers).get(b"proxy-authorization", b"")
    if credentials and not hmac.compare_digest(given, credentials):
        raise Refusal(407, "this proxy needs its password")


async def _tunnel(client: Peer, request: h11.Request, dialer: Dialer) -> None:
    host, port = hosts.split_target(request.target.decode())
    server, _ = await dialer.dial(host, port, tunnel=True)
    with closing(server):
        await client.stream.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await server.write(client.http.trailing_data[0])
        await splice(client.stream, server)


async def _forward(client: Peer, request: h11.Request, dialer: Dialer) -> None:
    url = _URL.fullmatch(request.target.decode())
    if url is None:
        raise ValueError("it takes http:// addresses, and CONNECT for all else")
    name, port = hosts.split_port(url["authority"])
    host, port = hosts.canonical(name), port or 80
    connection, proxy = await dialer.dial(host, port, tunnel=False)
    server = Peer(connection, h11.CLIENT)
    with closing(connection):
        await server.send(rewritten(request, hosts.join_port(host, port), url["path"], proxy))
        # The answer may come before the body is through, as with `Expect: 100-continue`.
        upload = asyncio.create_task(_upload(client, server))
        try:
            await _download(server, client)
        except (h11.ProtocolError, OSError) as error:
            raise Refusal(502, f"{host} gave no usable answer: {error}") from error
        finally:
            upload.cancel()


def rewritten(request: h11.Request, authority: str, path: str, proxy: UpstreamProxy | None) -> h11.Request:
    """The request to forward. Its Host header is replaced with the host that was checked."""
    authority = authority.removesuffix(":80")
    path = "/" + path.removeprefix("/")
    headers = [(b"Host", authority.encode()), *_passed_on(request), *(proxy.headers if proxy else [])]
    return h11.Request(
        method=request.method,
        target=f"http://{authority}{path}" if proxy else path,
        headers=[*headers, _CLOSE],
    )


def _passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    # With both lengths, the next server could read the body as a second request.
    chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    dropped = (*_HOP_BY_HOP, b"content-length") if chunked else _HOP_BY_HOP
    headers = message.headers.raw_items()
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


async def _upload(client: Peer, server: Peer) -> None:
    try:
        while client.http.their_state is h11.SEND_BODY:
            event = await client.receive()
            try:
                await server.send(event)
            except OSError:
                return  # It has stopped listening, and its answer may say why.
    except (h11.ProtocolError, OSError):
        server.stream.close()  # The body will never be complete, so no answer is coming.


async def _download(server: Peer, client: Peer) -> None:
    while client.http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
        event = await server.receive()
        if isinstance(event, h11.Response):
            event = h11.Response(
                status_code=event.status_code, reason=event.reason, headers=[*_passed_on(event), _CLOSE]
            )
        elif isinstance(event, h11.InformationalResponse):
            event = h11.InformationalResponse(status_code=event.status_code, reason=event.reason, headers=[])
        elif isinstance(event, h11.EndOfMessage):
            event = h11.EndOfMessage()
        await client.send(event)


async def _refuse(client: Peer, refusal: Refusal) -> None:
    if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return
    # When a tunnel fails, clients show only the status line, so the message goes there too.
    message = re.sub(r"[^ -~]", "?", f"agent-tui: {refusal}")[:600]
    head = [
        f"HTTP/1.1 {refusal.status} {message}",
        "Content-Type: text/plain",
        f"Content-Length: {len(message) + 1}",
    ]
    if refusal.status == 407:
        head.append('Proxy-Authenticate: Basic realm="agent-tui"')
    await client.stream.write("\r\n".join([*head, "Connection: close", "", f"{message}\n"]).encode())
