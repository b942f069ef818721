"""An editor on the SDK's client, connected to the agent in this process through a pair of sockets."""

import asyncio
import socket
from contextlib import asynccontextmanager

from acp import PROTOCOL_VERSION, connect_to_agent, schema

from agent_tui.acp.agent import EditorAgent, serve
from agent_tui.models.scripted import ScriptedModel
from tests.support.engines import DEFAULTS


class Editor:
    """Answers each permission request with the next of `choices`: an option's id, None or an error.

    With none left, it never answers.
    """

    def __init__(self, choices=()):
        self.choices = list(choices)
        self.updates = []  # (session, update)
        self.requests = []  # (tool call, options)
        self.withdrawn = 0

    async def session_update(self, session_id, update, **_):
        self.updates.append((session_id, update))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.requests.append((tool_call, options))
        if not self.choices:
            try:
                await asyncio.Future()
            finally:
                self.withdrawn += 1
        choice = self.choices.pop(0)
        if isinstance(choice, Exception):
            raise choice
        outcome = {"outcome": "selected", "optionId": choice} if choice else {"outcome": "cancelled"}
        return schema.RequestPermissionResponse(outcome=outcome)

    async def start(self, folder, **more):
        self.session = (
            await self.agent.new_session(cwd=str(folder), **({"mcp_servers": []} | more))
        ).session_id
        return self.session

    async def load(self, folder, session):
        self.session = session
        return await self.agent.load_session(cwd=str(folder), session_id=session, mcp_servers=[])

    async def prompt(self, *blocks, session=None):
        blocks = [schema.TextContentBlock(text=it) if isinstance(it, str) else it for it in blocks]
        return (await self.agent.prompt(session_id=session or self.session, prompt=blocks)).stop_reason

    def seen(self, kind, session=None):
        of_session = (update for owner, update in self.updates if owner == (session or self.session))
        return [update for update in of_session if update.session_update == kind]

    def text(self, kind="agent_message_chunk", session=None):
        return "".join(update.content.text for update in self.seen(kind, session))

    def history_of(self, call_id):
        return [update for _, update in self.updates if getattr(update, "tool_call_id", None) == call_id]

    def statuses(self, call_id):
        return [update.status for update in self.history_of(call_id) if update.status]


@asynccontextmanager
async def editing(folder=None, replies=(), choices=(), **settings):
    """With a folder, a session is open in it. `editor.model` is the scripted model."""
    editor = Editor(choices)
    editor.model = ScriptedModel(replies)
    flags = {key: value for key, value in (DEFAULTS | settings).items() if value is not None}
    ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    serving = asyncio.create_task(serve(EditorAgent(flags, editor.model), *theirs, asyncio.Event()))
    editor.agent = connect_to_agent(editor, ours[1], ours[0])
    try:
        await editor.agent.initialize(protocol_version=PROTOCOL_VERSION)
        if folder:
            await editor.start(folder)
        yield editor
    finally:
        ours[1].write_eof()
        await serving
        await editor.agent.close()
        for _, writer in (ours, theirs):
            writer.close()


def text_in(tool_call):
    return "\n".join(part.content.text for part in tool_call.content or () if part.type == "content")


def diffs_in(tool_call):
    return [(part.path, part.old_text, part.new_text) for part in tool_call.content if part.type == "diff"]


def last_sent(editor):
    """What the model's latest request said."""
    return "\n".join(message.text for message in editor.model.requests[-1].messages)
