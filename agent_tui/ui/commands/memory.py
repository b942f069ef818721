"""`/memory`: browses, adds, edits and forgets memories."""

import asyncio

from agent_tui.errors import UsageError
from agent_tui.extensions.memory.extension import MemoryExtension
from agent_tui.extensions.memory.library import MemoryLibrary
from agent_tui.extensions.memory.recall import outcome, provenance
from agent_tui.ui.blocks import Block
from agent_tui.ui.screens.content import GAP, Prose
from agent_tui.ui.screens.picker import Picker
from agent_tui.ui.screens.question import Question
from agent_tui.util.text import visible
from agent_tui_sessions.memory.records import BadMemory, Draft, Memory, Saved

from ..screens.picker import Item
from ..screens.question import InputDialog
from .registry import LocalCommandScreen

LISTED = 500
_BREAK = "⏎"  # stands for a line break in a field of one line
_ELSEWHERE = ("ingest", "revalidate", "export", "history")


async def memory(screen: LocalCommandScreen, argument: str) -> None:
    library = screen.engine.extension(MemoryExtension).library
    action, rest = [*argument.split(maxsplit=1), "", ""][:2]
    if action == "add":
        screen.show(outcome(await library.save(Draft(rest, session=screen.engine.id), "project")))
    elif action == "forget" and rest:
        await _forget(screen, library, rest.split())
    elif action == "edit" and rest:
        memory_id, text = [*rest.split(maxsplit=1), ""][:2]
        await _edit(screen, library, await asyncio.to_thread(library.memories.get, memory_id), text)
    elif action in _ELSEWHERE:
        raise UsageError(f"That is a command of the shell: `!agent-tui memory {argument}`.")
    else:
        await _browse(screen, library, rest if action in ("search", "list", "edit", "forget") else argument)


async def _browse(screen: LocalCommandScreen, library: MemoryLibrary, query: str) -> None:
    found = await _find(library, query)
    if not found:
        screen.show(
            "No memory matches." if query else "Nothing is remembered here yet. Try /memory add TEXT."
        )
    while found:
        items = [
            Item(it, it.text, lead=[(f"{it.id} ", "muted")], fact=[("stale", "warning")] if it.stale else [])
            for it in found
        ]
        title = "Memory" if len(found) < LISTED else f"Memory: the newest {LISTED}"
        chosen = await screen.app.push_screen_wait(
            Picker(title, items, preview=_details, verb="edit or forget")
        )
        if chosen is None:
            return
        answers = [Item("", "Keep it"), Item("edit", "Edit it"), Item("forget", "Forget it for good")]
        answer = await screen.app.push_screen_wait(
            Question(chosen.id, _details(chosen), answers, escape="back")
        )
        if answer == "edit":
            await _edit(screen, library, chosen, "")
        elif answer == "forget":
            await _forget(screen, library, [chosen.id])
        found = await _find(library, query) if answer else found


async def _find(library: MemoryLibrary, query: str) -> list[Memory]:
    if not query:
        return await library.newest(LISTED)
    return [hit.memory for hit in (await library.search(query, 20)).hits]


async def _edit(screen: LocalCommandScreen, library: MemoryLibrary, chosen: Memory, text: str) -> None:
    async def accept(text: str) -> Saved:
        try:
            return await library.reword(chosen, text.replace(_BREAK, "\n"), chosen.expires)
        except BadMemory as error:
            raise UsageError(str(error)) from error

    entry = InputDialog(
        f"Edit {chosen.id}", _details(chosen), accept, value=visible(chosen.text).replace("\n", _BREAK)
    )
    if saved := await accept(text) if text else await screen.app.push_screen_wait(entry):
        screen.show(outcome(saved))


async def _forget(screen: LocalCommandScreen, library: MemoryLibrary, ids: list[str]) -> None:
    await asyncio.to_thread(library.memories.forget, ids)
    screen.show(f"Forgot {', '.join(ids)}.")


def _details(chosen: Memory) -> list[Block]:
    return [Prose(chosen.text), GAP, Prose((provenance(chosen), "muted"))]
