"""The box around the text field. Its border says what Enter will do."""

from collections.abc import Sequence

from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Static

from .editor import Editor
from .syntax import mention_at_cursor


class Frame(HorizontalGroup):
    def __init__(self, editor: Editor) -> None:
        super().__init__(Static("›", classes="marker"), editor)
        self._editor = editor
        self._shown: tuple[str, ...] = ()

    def show_message(self, attached: Sequence[str], steers: bool) -> None:
        title = f"attaches {', '.join(attached)}" if attached else ""
        hint = f"{self._key('prompt.send')} steers · {self._key('prompt.queue')} queues" if steers else ""
        self._show("", title, hint, "Ask anything · @ files · / commands · ! shell")

    def show_shell(self) -> None:
        self._show("shell", "shell command", "runs on your machine, outside the sandbox", "")

    def show_search(self) -> None:
        self._show("search", "search the history", "enter takes it · esc goes back", "Type to search")

    def _key(self, action: str) -> str:
        """The key as the user has mapped it."""
        active = self.screen.active_bindings if self.is_attached else {}
        return next((key for key, found in active.items() if found.binding.id == action), "")

    def _show(self, style: str, title: str, hint: str, placeholder: str) -> None:
        if self._shown != (style, title, hint):
            self._shown = (style, title, hint)
            self.set_classes(style)
            self.border_title = Content(title) if title else None
            self.border_subtitle = Content(hint) if hint else None
            self._editor.placeholder = placeholder


class RemoteFrame(Frame):
    """For a run on a service, which has neither this machine's files nor its shell."""

    def show_message(self, attached: Sequence[str], steers: bool) -> None:
        title = (
            "@ attaches nothing: the run has its own files" if mention_at_cursor(self._editor.text) else ""
        )
        hint = f"{self._key('prompt.send')} steers" if steers else ""
        self._show("", title, hint, "Message this run · / commands")

    def show_shell(self) -> None:
        self._show("shell", "no shell commands while attached", "", "")
