"""Shows files to a model that has not asked for them."""

from collections.abc import Sequence
from contextlib import suppress

from agent_tui.core.extension import Parts
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.pages import Page
from agent_tui_sandboxes.needs import Need
from agent_tui_sessions.events import Note

from .task_files import imported_files

FILES = "files"  # the topic of the note that shows them
MAX_CHARACTERS = 8000  # of all files together
MAX_LINES = 400


class FileView:
    """Only whole files that the rules let the model read unasked, and that it does not know yet."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    async def show(self, paths: Sequence[str]) -> None:
        """The files that these import come too, as far as there is room."""
        if not self._may_show():
            return
        pages = await self._pages(paths)
        source = "".join(f"{line}\n" for page in pages.values() for line in page.lines)
        pages |= await self._pages(await imported_files(source, self._parts.bench.files))
        blocks, seen, room = [], {}, MAX_CHARACTERS
        for path, page in pages.items():
            text = "\n".join(page.lines)
            is_known = self._parts.journal.state.seen.get(path) == page.fingerprint
            if text.strip() and len(text) <= room and not is_known:
                room -= len(text)
                blocks.append(f'<file path="{path}">\n{text}\n</file>')
                seen[path] = page.fingerprint or ""
        if blocks:
            text = "\n".join(["Files of the project, as they are now:", *blocks])
            self._parts.inbox.notes.append(
                Note(topic=FILES, text=self._parts.bench.redactor.redact(text), seen=seen)
            )

    def _may_show(self) -> bool:
        """A hook that guards reading must see each read, so the model has to ask."""
        hooks = self._parts.config.settings.hooks
        is_guarded = any(hook.on == "before_tool" and hook.matches("read_file") for hook in hooks)
        return bool(self._parts.bench.registry.get("read_file")) and not is_guarded

    async def _pages(self, paths: Sequence[str]) -> dict[str, Page]:
        pages = {}
        policy, mode = self._parts.approvals.policy, self._parts.config.settings.mode
        for path in paths:
            with suppress(SandboxError):
                if policy.judge("read_file", [Need("read", path)], mode).action == "allow":
                    pages[path] = await self._parts.bench.files.read_page(path, 1, MAX_LINES)
        return {path: page for path, page in pages.items() if page.last == page.total and not page.cut}
