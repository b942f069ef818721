"""`Client`, with one method for each route of the service."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal
from urllib.parse import quote

from agent_tui_sessions.events import ApprovalRequested, Event
from agent_tui_sessions.records import Answer, Mode, Record

from .address import Address
from .records import Account, Approval, Repository, Run
from .stream import Stream, Update, event_of
from .transport import Transport

PAGE = 100  # runs


class _Repositories(Record):
    repositories: list[Repository]


class _Runs(Record):
    runs: list[Run]
    next: str | None = None


class _Approvals(Record):
    approvals: list[Approval]


class _Log(Record):
    events: list[dict[str, Any]]
    next: int | None = None


class Client:
    """A client of one service, for `async with`. Every method raises `ServiceError` if the request fails."""

    def __init__(self, url: str, token: str) -> None:
        self.address = Address.parse(url)
        self._transport = Transport(self.address, token)

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def me(self) -> Account:
        return await self._transport.fetch(Account, "GET", "/me")

    async def repositories(self) -> list[Repository]:
        return (await self._transport.fetch(_Repositories, "GET", "/repositories")).repositories

    async def create(
        self,
        repository: str,
        prompt: str,
        *,
        base: str | None = None,
        idempotency_key: str | None = None,
        **settings: Any,
    ) -> Run:
        """Starts a run, with `settings` such as `mode`.

        Repeating an `idempotency_key` starts no second run.
        """
        body = _given(repository=repository, prompt=prompt, base=base, settings=settings)
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return await self._transport.fetch(Run, "POST", "/runs", json=body, headers=headers)

    async def get(self, run_id: str) -> Run:
        return await self._transport.fetch(Run, "GET", _path(run_id))

    async def runs(self, status: str | None = None) -> AsyncGenerator[Run, None]:
        """Yields all of your runs, newest first, fetched a page at a time."""
        cursor = None
        while True:
            query = _given(status=status, limit=PAGE, before=cursor)
            page = await self._transport.fetch(_Runs, "GET", "/runs", params=query)
            for run in page.runs:
                yield run
            if (cursor := page.next) is None or not page.runs:
                return

    async def approvals(self, run_id: str) -> list[Approval]:
        """The requests that wait for an answer."""
        return (await self._transport.fetch(_Approvals, "GET", _path(run_id, "/approvals"))).approvals

    async def decide(self, run_id: str, request_seq: int, answer: Answer, mode: Mode | None = None) -> Run:
        """Answers an approval request. When it approves a plan, `mode` is the mode to run the plan in."""
        body = _given(**answer.model_dump(exclude_defaults=True), mode=mode)
        return await self._post(run_id, f"/approvals/{request_seq}", body)

    async def steer(self, run_id: str, text: str) -> Run:
        """Sends an active run a message, which the model gets at its next step."""
        return await self._post(run_id, "/steer", {"text": text})

    async def cancel(self, run_id: str) -> Run:
        return await self._post(run_id, "/cancel", None)

    async def resume(self, run_id: str, prompt: str | None = None, max_cost: float | None = None) -> Run:
        """Continues a run that has ended: with a new prompt, or else with its unfinished turn."""
        return await self._post(run_id, "/resume", _given(prompt=prompt, max_cost=max_cost))

    async def patch(self, run_id: str) -> bytes:
        """The run's changes, for `git apply`."""
        return await self._transport.read("GET", _path(run_id, "/patch"))

    async def export(self, run_id: str, format: Literal["markdown", "html", "bundle"] = "markdown") -> bytes:
        return await self._transport.read("GET", _path(run_id, "/export"), params={"format": format})

    async def log(self, run_id: str, after: int = 0) -> list[Event]:
        """The events that are stored so far."""
        events: list[Event] = []
        while True:
            query = {"after": after + len(events)}
            page = await self._transport.fetch(_Log, "GET", _path(run_id, "/log"), params=query)
            for fields in page.events:
                events.append(event_of(fields, after + len(events) + 1))
            if page.next is None or not page.events:
                return events

    def follow(
        self, run_id: str, after: int = 0, *, stay: bool = False, patience: float = 60
    ) -> AsyncGenerator[Update, None]:
        """The events after that seq, each once and in order, with signals and changes of status between.

        It ends with the run, or with `stay` goes on across resumes. A lost connection is reported as a
        `Connection` and made anew, for up to `patience` seconds.
        """
        return Stream(self._transport, _path(run_id, "/events"), after, stay).follow(patience)

    async def wait(self, run_id: str) -> Run:
        """Returns once the run has ended, or waits for a person."""
        run = None
        async with aclosing(self.follow(run_id)) as updates:
            async for update in updates:
                run = update if isinstance(update, Run) else run
                may_wait = isinstance(update, Run | ApprovalRequested) and run and run.status == "waiting"
                # The status can still be "waiting" just after an answer, so ask for the open requests too.
                if run and may_wait and await self.approvals(run_id):
                    return run
        return await self.get(run_id)

    async def _post(self, run_id: str, action: str, body: dict[str, Any] | None) -> Run:
        return await self._transport.fetch(Run, "POST", _path(run_id, action), json=body)


def _path(run_id: str, rest: str = "") -> str:
    segment = quote(run_id, safe="").replace(".", "%2E")  # an id cannot lead to another route
    return f"/runs/{segment}{rest}"


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
