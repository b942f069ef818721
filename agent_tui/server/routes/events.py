"""A run's frames over SSE and over a WebSocket."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response, WebSocket, WebSocketDisconnect
from starlette.types import Receive, Scope, Send

from agent_tui_sessions.events import BaseEvent

from ..middleware import SUBPROTOCOL
from ..schemas import MAX_SEQ
from ..service import CallerRuns, CurrentService
from ..streams import AnyFrame, Frame, Streams, Subscription

router = APIRouter(prefix="/v1/runs", tags=["events"])

After = Annotated[int, Query(ge=0, le=MAX_SEQ, description="Leave out the events up to this `seq`.")]
Stay = Annotated[bool, Query(description="Stay open once the run has ended, in case it is resumed.")]
_FRAMES: dict[int | str, dict[str, Any]] = {
    200: {"model": Frame, "description": "A frame on each `data:` line"}
}


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(self, streams: Streams, subscription: Subscription, status_code: int = 200) -> None:
        self.status_code = status_code
        self.background = None
        self.init_headers({"X-Accel-Buffering": "no"})  # nginx would hold frames back
        self._streams = streams
        self._subscription = subscription

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_frame(frame: AnyFrame) -> None:
            name = f"id: {frame.seq}\n" if isinstance(frame, BaseEvent) else ""
            body = f"{name}data: {_as_line(frame)}\n\n".encode()
            await send({"type": "http.response.body", "body": body, "more_body": True})

        with self._streams.slot_for(self._subscription.caller.user):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            if await self._streams.serve(self._subscription, send_frame, _hung_up(receive)):
                await send({"type": "http.response.body"})


@router.get("/{id}/events", response_class=EventStream, responses=_FRAMES)
async def stream_events(
    id: str,
    request: Request,
    user_runs: CallerRuns,
    service: CurrentService,
    after: After = 0,
    stay: Stay = False,
    last_event_id: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, le=MAX_SEQ)] = None,
) -> Response:
    """The stored events, then live ones. `Last-Event-ID` beats `after`.

    The WebSocket at `/v1/runs/{id}/socket` takes the same query, and sends each frame as a text message.
    """
    after = after if last_event_id is None else last_event_id
    return EventStream(service.streams, Subscription(request.state.caller, user_runs.get(id).id, after, stay))


@router.websocket("/{id}/socket")
async def socket(
    id: str,
    websocket: WebSocket,
    user_runs: CallerRuns,
    service: CurrentService,
    after: After = 0,
    stay: Stay = False,
) -> None:
    subscription = Subscription(websocket.state.caller, user_runs.get(id).id, after, stay)

    async def send_frame(frame: AnyFrame) -> None:
        await websocket.send_text(_as_line(frame))

    with service.streams.slot_for(subscription.caller.user), suppress(WebSocketDisconnect):
        await websocket.accept(SUBPROTOCOL if SUBPROTOCOL in websocket.scope["subprotocols"] else None)
        if await service.streams.serve(subscription, send_frame, _hung_up(websocket.receive)):
            await websocket.close()


async def _hung_up(receive: Receive) -> None:
    while not (await receive())["type"].endswith(".disconnect"):
        pass


def _as_line(frame: AnyFrame) -> str:
    """Some readers split lines at these characters too, which JSON leaves as they are."""
    line = frame.model_dump_json()
    for character in "\x85\u2028\u2029":
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line
