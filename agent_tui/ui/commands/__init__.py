"""Slash commands. Run them in a worker, since they may wait for a screen."""

from .dispatch import rewind, run_command, show_detail
from .host import Host
from .registry import COMMANDS, SUMMARIES

__all__ = ["COMMANDS", "SUMMARIES", "Host", "rewind", "run_command", "show_detail"]
