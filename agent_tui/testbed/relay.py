"""Stands between an engine and the model process."""

import asyncio
from dataclasses import replace

from agent_tui.models.protocol import Model, ModelError, OnDelta, Reply, Request

from .faults import REPLY_KINDS
from .provider import MODELS, Provider, ScriptLine

STALL_SECONDS = 1.0
BACKOFF_SECONDS = 0.01


class ScriptedModel:
    """Sends every request to the scripted provider, whichever model a role or a fallback names."""

    def __init__(self, model: Model, provider: Provider, wire: str) -> None:
        self._model = model
        self._provider = provider
        self._wire = wire
        self._turn = asyncio.Lock()  # sub-agents take their lines one at a time
        self._marks: list[list[ScriptLine]] = []  # what was left of the script before each reply
        self.is_faulted = False  # whether the last request failed of a seeded fault
        self.problems: list[str] = []

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        async with self._turn:
            coming = self._provider.fault_schedule.peek("request", REPLY_KINDS)
            fault = coming if coming and coming.way != "trickles" else None
            script = list(self._provider.script)
            fired = len(self._provider.fault_schedule.fired)
            try:
                reply = await self._send(request, on_delta, stalls=bool(fault and fault.way == "stalls"))
            except ModelError:
                self.is_faulted = fault in self._provider.fault_schedule.fired[fired:]
                raise
            self.is_faulted = False
            if fault in self._provider.fault_schedule.fired[fired:]:
                self.problems.append(f"A broken reply was taken for a whole one ({fault}).")
            if request.tools:
                self._marks.append(script)
            return reply

    def go_back_to(self, replies: int) -> None:
        """A reply that the store has lost is given again, as a model would give it."""
        if replies < len(self._marks):
            self._provider.script = self._marks[replies]
            del self._marks[replies:]

    async def close(self) -> None:
        """The model process belongs to the testbed."""

    async def _send(self, request: Request, on_delta: OnDelta, stalls: bool) -> Reply:
        scripted = replace(
            request,
            model=MODELS[self._wire][0],
            api_base=self._provider.api_base(self._wire),
            stall_seconds=STALL_SECONDS if stalls else request.stall_seconds,
        )
        try:
            return await self._model.complete(scripted, on_delta)
        except ModelError as error:
            error.retry_after = error.retry_after or BACKOFF_SECONDS
            raise
