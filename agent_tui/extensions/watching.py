"""Notices failures and loops, and gives the fitting hint."""

from agent_tui.core.extension import Extension


class Watching(Extension):
    pass
