"""A session with some work done, for the tests of commands and screens."""

from contextlib import asynccontextmanager

from agent_tui.models.scripted import call, say
from tests.support.interface import interface

BEFORE = "".join(f"line {number}\n" for number in range(1, 21))
AFTER = BEFORE.replace("line 2\n", "second\n").replace("line 19\n", "nineteenth\n")


def work():
    """Two turns: steps 1 and 2 change a hunk each of code.txt, and step 3 adds notes.txt."""
    return [
        call("edit_file", path="code.txt", old_string="line 2\n", new_string="second\n"),
        call("edit_file", path="code.txt", old_string="line 19\n", new_string="nineteenth\n"),
        say("Renamed two lines."),
        call("shell", command="echo '[bold]note' | tee notes.txt"),
        say("Wrote the notes:\n\n```sh\ncat notes.txt\n```"),
    ]


@asynccontextmanager
async def after_work(repo, size=(80, 24), **settings):
    repo.commit({"code.txt": BEFORE})
    async with interface(repo, work(), size=size, mode="auto", **settings) as user:
        for message, reply in (("rename the lines", "Renamed two"), ("take notes", "Wrote the notes")):
            await user.send(message)
            await user.sees(reply)
            await user.idle()
        yield user


async def answer(user, *keys):
    """Presses the keys, and waits until the screen that took them has closed."""
    screen = user.app.screen
    await user.press(*keys)
    await user.until(lambda: screen not in user.app.screen_stack)


async def command(user, line, *expected):
    await user.until(lambda: user.app.screen is user.app.main)
    user.panes.prompt.clear()
    await user.send(line)
    await user.sees(*expected)
