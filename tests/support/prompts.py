"""The prompt alone in an app."""

from contextlib import asynccontextmanager

from textual import events
from textual.app import App

from agent_tui.ui.commands.registry import SUMMARIES
from agent_tui.ui.prompt.menu import Menu
from agent_tui.ui.prompt.widget import Prompt

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(32))


class PromptApp(App):
    CSS = "Prompt { dock: bottom; }"

    def __init__(self, workspace, folder):
        super().__init__()
        self.prompt = Prompt(workspace, lambda: folder, SUMMARIES)
        self.sent = []
        self.notices = []

    def compose(self):
        yield self.prompt

    def on_mount(self):
        self.prompt.focus()

    def on_ready(self):
        self.prompt.recover()

    def on_prompt_submitted(self, message):
        self.sent.append(message)

    def notify(self, message, **options):
        self.notices.append(message)

    @property
    def offered(self):
        return [suggestion.value for suggestion in self.query_one(Menu).suggestions]

    @property
    def shown(self):
        return self.query_one("Editor").text

    async def keys(self, *keys):
        """Sends keys in one burst, as a fast typist's arrive. A word in <> is a key's name."""
        for key in keys:
            if key.startswith("<"):
                self.post_message(events.Key(key[1:-1], None))
            else:
                for character in key:
                    self.post_message(events.Key(character, character))
        await self.settle()

    async def paste(self, text):
        self.post_message(events.Paste(text))
        await self.settle()

    async def settle(self):
        await self.pilot.pause(0)
        await self.pilot.pause(0)
        await self.workers.wait_for_complete()


@asynccontextmanager
async def open_prompt(repo, folder):
    app = PromptApp(repo.workspace, folder)
    async with app.run_test() as app.pilot:
        await app.settle()
        yield app
