"""Serves a client's requests, any number at a time."""

import asyncio
import os
import socket

from agent_tui import logs
from agent_tui.models.frames import read_frame, write_frame
from agent_tui.models.protocol import EmbeddingRequest, ModelError, Request

from .completion import complete
from .embedding import embed
from .lessons import Lessons


def run(channel: socket.socket) -> None:
    # Not asyncio.run: the process ends as soon as this returns, and need not wait for litellm's tasks.
    asyncio.new_event_loop().run_until_complete(_serve(channel, Lessons()))


async def _serve(channel: socket.socket, lessons: Lessons) -> None:
    reader, writer = await asyncio.open_unix_connection(sock=channel)
    running: dict[int, asyncio.Task[None]] = {}

    async def answer(number: int, request: Request | EmbeddingRequest) -> None:
        try:
            if isinstance(request, EmbeddingRequest):
                reply = await embed(request)
            else:
                reply = await complete(
                    request, lambda kind, text: write_frame(writer, kind, number, text), lessons
                )
            write_frame(writer, "reply", number, reply)
        except ModelError as error:
            write_frame(writer, "error", number, error)
        except Exception as error:
            write_frame(writer, "error", number, ModelError("request", logs.unexpected(error)))
        finally:
            del running[number]

    while frame := await read_frame(reader):
        match frame:
            case ("complete", number, request, keys):
                os.environ.update(keys)
                running[number] = asyncio.create_task(answer(number, request))
            case ("cancel", number) if number in running:
                running[number].cancel()
