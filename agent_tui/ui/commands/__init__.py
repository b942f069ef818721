"""Slash commands. Run them in a worker, since they may wait for a screen."""

from .dispatch import run_command, show_detail
from .host import Host
from .registry import COMMANDS, SUMMARIES

__all__ = ["COMMANDS", "SUMMARIES", "Host", "run_command", "show_detail"]
