"""Agent steps, background writes, the user's edits and crashes, in seeded random order."""

import random
from contextlib import suppress

import pytest

from agent_tui_sessions.errors import SessionError, StoreError
from tests.support.checkpoints import picture
from tests.support.engines import open_engine
from tests.support.history import Gate, ScriptedHistory, sh

NAMES = ["a", "b", "c", "d/e", "d/f", "g/h"]


class Story:
    """Each write is a line of its own, which says who wrote it."""

    def __init__(self, repo, seed):
        self.repo = repo
        self.random = random.Random(seed)
        self.count = 0
        self.mine = {}  # the user's lines, with the file that each went to
        self.history = None

    def line(self, writer):
        self.count += 1
        return f"{writer}{self.count}"

    def user_edits(self):
        for name in self.random.sample(NAMES, self.random.randint(1, 2)):
            line = self.line("user")
            self.mine[line] = name
            content = self.repo.read(name) if self.repo.has(name) else b""
            if content and self.random.random() < 0.5:
                (self.repo.path / name).unlink()  # as editors do that save under a new inode
            self.repo.write({name: content + f"{line}\n".encode()})

    def command(self):
        name, line = self.random.choice(NAMES), self.line("agent")
        return "mkdir -p d g; " + self.random.choice(
            [
                f"echo {line} >> {name}",
                f"echo {line} > {name}",
                f"sed -i '1i {line}' {name}",
                f"rm -f {name}",
                "rm -rf d",
                f"mv {name} {line}",
                f"mv d {line}",
            ]
        )

    async def open(self, session=None):
        self.history = ScriptedHistory(
            await open_engine(self.repo, session=session, mode="auto", sandbox="bwrap")
        )

    async def plain_step(self):
        await self.history.turn(sh(self.command()))

    async def step_with_an_edit_inside(self, crashes=False):
        gate = Gate(self.history.engine)
        self.history.send(sh(f"{self.command()}; {gate.shell}; {self.command()}"))
        await gate.reached()
        self.user_edits()
        if crashes:
            await self.crash()
        else:
            gate.open()
            await self.history.engine.wait()

    async def background_write(self, crashes=False):
        start, end = Gate(self.history.engine), Gate(self.history.engine)
        await self.history.turn(sh(f"({start.shell}; {self.command()}; {end.shell}) >/dev/null 2>&1 &"))
        await start.reached()
        self.user_edits()
        start.open()
        await end.reached()
        end.open()
        if crashes:
            await self.crash()

    async def crash(self):
        """From here on nothing reaches the log, as after a kill or on a full disk."""

        def refuse(*_):
            raise StoreError("The disk is full.")

        engine = self.history.engine
        engine.parts.journal.append = refuse
        await engine.close()
        self.user_edits()
        await self.open(engine.id)

    async def play(self, turns):
        for _ in range(turns):
            if self.random.random() < 0.4:
                self.user_edits()
            scene = self.random.choice([self.step_with_an_edit_inside, self.background_write, None])
            await (scene(crashes=self.random.random() < 0.25) if scene else self.plain_step())

    def lines(self):
        files = {path.decode(): content for path, (_, content) in picture(self.repo.path).items() if content}
        return {line: path for path, content in files.items() for line in content.decode().split()}

    async def undo_all(self):
        """Gives the files that undo said it had to leave."""
        named = set()
        with suppress(SessionError):
            while plan := await self.history.plan_undo():
                await self.history.apply(plan, skip_conflicts=True)
                named.update(plan.pending, (it.split()[0] for it in plan.left if "right after" in it))
        return named


@pytest.mark.bwrap
@pytest.mark.parametrize("seed", range(4))
async def test_after_undo_all_that_the_user_wrote_is_there_and_nothing_of_the_agents(repo, seed):
    story = Story(repo, seed)
    story.user_edits()
    await story.open()
    try:
        await story.play(turns=6)
        on_disk = story.lines()
        named = await story.undo_all()
    finally:
        await story.history.engine.close()
    found = story.lines()
    # What a command destroyed can come back only into a file that nobody has written over since.
    expected = {line for line, name in story.mine.items() if line in on_disk or name not in named}
    assert expected <= found.keys()
    assert {path for line, path in found.items() if line.startswith("agent")} <= named
