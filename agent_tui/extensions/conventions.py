"""The project's instructions and skills."""

from agent_tui.core.extension import Extension


class Conventions(Extension):
    pass
