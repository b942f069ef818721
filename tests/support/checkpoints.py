"""Steps made by hand, with checkpoints around them."""

import os
import stat
import subprocess
import zlib
from contextlib import asynccontextmanager

from agent_tui_sandboxes.checkpoints.restore import apply_edits
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.checkpoints.undo_plan import ChangeRange, plan_undo_edits


def sh(folder, command):
    subprocess.run(["sh", "-ec", command], cwd=folder, check=True, capture_output=True)


def picture(folder):
    """Everything under the folder but `.git`, byte for byte, with modes."""
    found = {}
    for top, folders, files in os.walk(os.fsencode(folder)):
        folders[:] = [name for name in folders if name != b".git"]
        for path in (os.path.join(top, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, os.fsencode(folder))] = (mode, content)
    return found


def stored(folder):
    """The content of every loose object in a store."""
    return b"".join(zlib.decompress(path.read_bytes()) for path in folder.glob("objects/??/*"))


def listed(changes):
    return {change.path: change.kind for change in changes}


class Recorder:
    def __init__(self, checkpoints):
        self.checkpoints = checkpoints
        self.root = checkpoints.workspace.root
        self.ranges = []

    async def step(self, command, include=()):
        before = await self.checkpoints.snapshot(include)
        command() if callable(command) else sh(self.root, command)
        after = await self.checkpoints.snapshot(include)
        self.ranges.append(ChangeRange(before.id, after.id))
        return await self.checkpoints.compare(before.id, after.id)

    async def plan(self):
        return await self.checkpoints.in_thread(plan_undo_edits, self.checkpoints, self.ranges)

    async def apply(self, reversal):
        return await self.checkpoints.in_thread(apply_edits, self.checkpoints, reversal.edits, reversal.moves)

    async def undo(self):
        """Takes back every step, and gives the conflicts."""
        reversal = await self.plan()
        return reversal.conflicts | (await self.apply(reversal)).conflicts

    @property
    def ids(self):
        return {checkpoint for episode in self.ranges for checkpoint in episode[:2]}


@asynccontextmanager
async def recording(folder, workspace, session="one", **options):
    checkpoints = Checkpoints(folder, workspace, session, **options)
    try:
        yield Recorder(checkpoints)
    finally:
        await checkpoints.close()
