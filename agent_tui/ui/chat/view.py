"""The chat on screen."""

from textual import events

from agent_tui.ui.widgets.pager import Pager

from .transcript import Transcript


class Chat(Pager):
    def __init__(self) -> None:
        super().__init__(follow=True)
        self.transcript = Transcript()
        self.blocks = self.transcript.entries

    def toggle_expanded(self) -> None:
        self.transcript.expand_all(not self.transcript.expanded)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        # Textual would select the widget's whole content on a double click.
        event.prevent_default()
        index = self.block_at(event)
        if index is not None and not self.text_selection:
            entry = self.transcript.entries[index]
            entry.expand(not entry.expanded)
            self.redraw()
