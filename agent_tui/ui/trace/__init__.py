"""The trace pane: every model call, step and other event of a session."""
