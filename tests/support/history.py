"""Helpers for tests of undo, redo and rewind."""

import asyncio
import secrets
import shlex

from agent_tui.history.undo import History
from agent_tui.models.scripted import call
from agent_tui_sessions.events import ToolFinished
from tests.support.engines import logged, run_turn, until


def sh(command, **arguments):
    return call("shell", command=command, **arguments)


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def session_of(repo, replies, **options):
    """Runs a turn to its end, outside any event loop, and gives the session's id."""
    return asyncio.run(run_turn(repo, replies, **options)).id


class Gate:
    """Holds a command at a point, through files in the sandbox's home, which no checkpoint covers."""

    def __init__(self, engine):
        self._home = engine.parts.tool_env.recorder.log.path.parent.parent / "home"
        self._log = engine.parts.tool_env.recorder.log
        self._name = secrets.token_hex(4)
        folder = "$HOME" if engine.sandbox.isolated else shlex.quote(str(self._home))
        self._home.mkdir(parents=True, exist_ok=True)
        self.shell = f": >{folder}/{self._name}; while [ -e {folder}/{self._name} ]; do sleep .01; done"

    async def reached(self):
        await until((self._home / self._name).exists)
        await self._log.synchronize("after")  # a test is quicker than the tracker's next look

    def open(self):
        (self._home / self._name).unlink()


class ScriptedHistory(History):
    """The history of an open engine, with shortcuts to run a scripted turn and to plan and apply."""

    def __init__(self, engine):
        super().__init__(
            engine.parts.journal,
            engine.checkpoints,
            engine.parts.tool_env.recorder,
            engine.parts.tool_env.shell,
        )
        self.engine = engine

    def send(self, *replies, prompt="Go."):
        self.engine.model.replies.extend(replies)
        self.engine.send(prompt)

    async def turn(self, *replies, prompt="Go."):
        """Gives the messages of the turn's last request."""
        self.send(*replies, prompt=prompt)
        assert await self.engine.wait() == "done"
        return self.engine.model.requests[-1].messages

    async def go(self, kind, *arguments, **options):
        return await self.apply(await getattr(self, f"plan_{kind}")(*arguments, **options))

    @property
    def last_result(self):
        return logged(self.engine, ToolFinished)[-1]
