"""Fetching, searching and browsing."""

from agent_tui.core.extension import Extension


class WebAccess(Extension):
    pass
