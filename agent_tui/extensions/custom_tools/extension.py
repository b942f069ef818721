"""Tools that the agent writes for itself."""

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui_sessions.approved_tools import approve
from agent_tui_sessions.events import Event, Rewound, ToolFinished
from agent_tui_tools.builtin.apply_patch import ApplyPatch
from agent_tui_tools.custom.definition import DETAIL, Definition, Workshop
from agent_tui_tools.custom.running import tool_from

from . import storage
from .create_tool import CreateTool


class Toolmaking(Extension, Workshop):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._kept = storage.KeptTools(parts.folder).read()
        self._registered: list[str] = []
        parts.bench.registry.add(CreateTool, listed=self.is_isolated)
        self._register()
        parts.journal.listeners.append(self._follow)
        for text in (*self._kept.left_out.values(), *self._own.left_out.values()):
            parts.feed.publish(Notice(text))

    @property
    def is_isolated(self) -> bool:
        return self.parts.bench.sandbox.isolated

    def may_replace(self, name: str) -> bool:
        return name in self._own.tools and name in self._registered

    def holds_secret(self, text: str) -> bool:
        return self.parts.bench.redactor.redact(text) != text

    def accept(self, definition: Definition) -> None:
        approve(self.parts.journal.store, self.parts.journal.id, definition.digest)

    def _follow(self, event: Event) -> None:
        if isinstance(event, Rewound) or (isinstance(event, ToolFinished) and DETAIL in event.details):
            self._register()

    def _register(self) -> None:
        journal, registry = self.parts.journal, self.parts.bench.registry
        self._own = storage.of_session(journal.store, journal.id, journal.state)
        while self._registered:
            registry.remove(self._registered.pop())
        for name, definition in (self._kept.tools | self._own.tools).items():
            # A later version of this program may have a tool of that name.
            if registry.get(name) in (None, ApplyPatch):
                registry.add(tool_from(definition), listed=self.is_isolated)
                self._registered.append(name)
