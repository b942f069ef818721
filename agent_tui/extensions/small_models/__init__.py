"""Help for small models: the task's files up front, and plain words when the work is not done."""

from contextlib import suppress

from agent_tui.core.extension import Extension
from agent_tui.core.outcome import has_changed_files, tests_failed, was_asked_for_change
from agent_tui.readings import this_turn
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.paging import Page
from agent_tui_sessions.events import Note, UserMessage

from .relevant_files import relevant_files

FILES = "files"  # the topic of the note that shows them
MAX_CHARACTERS = 8000  # of all files together
MAX_LINES = 400

_NOT_DONE = "No file has changed yet, so the task is not done. Make the change now, or say why you cannot."
_TESTS_FAIL = "The tests still fail, so the task is not done. Fix the code, or say why you cannot."


class SmallModels(Extension):
    async def on_message(self, message: UserMessage) -> None:
        if self.parts.caller.abilities.is_small and self._may_show_files():
            with suppress(SandboxError):  # the model can still ask for them
                await self._show_files(message)

    async def on_answer(self) -> str | None:
        """Each objection is made once in a turn."""
        can_write = self.settings.mode != "plan" and self.parts.bench.capabilities.write
        turn = this_turn(self.parts.journal.state)
        if not (self.parts.caller.abilities.is_small and can_write and was_asked_for_change(turn)):
            return None
        objection = _NOT_DONE if not has_changed_files(turn) else _TESTS_FAIL if tests_failed(turn) else None
        said = {event.text for event in turn if isinstance(event, Note)}
        return None if objection in said else objection

    def _may_show_files(self) -> bool:
        """A hook that guards reading must see each read, so the model has to ask."""
        guards = [hook for hook in self.settings.hooks if hook.on == "before_tool"]
        return bool(self.parts.bench.registry.get("read_file")) and not any(
            hook.matches("read_file") for hook in guards
        )

    async def _show_files(self, message: UserMessage) -> None:
        blocks, seen, room = [], {}, MAX_CHARACTERS
        for path in await relevant_files(message.text, self.parts.bench.files):
            page = await self._whole(path)
            if page is None or self.parts.journal.state.seen.get(path) == page.fingerprint:
                continue
            text = "\n".join(page.lines)
            if text.strip() and len(text) <= room:
                room -= len(text)
                blocks.append(f'<file path="{path}">\n{text}\n</file>')
                seen[path] = page.fingerprint or ""
        if blocks:
            text = self.parts.bench.redactor.redact(
                "\n".join(["Files of the project, as they are now:", *blocks])
            )
            self.parts.inbox.notes.append(Note(topic=FILES, text=text, seen=seen))

    async def _whole(self, path: str) -> Page | None:
        verdict = self.parts.approvals.policy.judge("read_file", [Need("read", path)], self.settings.mode)
        with suppress(SandboxError):
            if verdict.action == "allow":
                page = await self.parts.bench.files.read_page(path, 1, MAX_LINES)
                return page if page.last == page.total and not page.cut else None
        return None
