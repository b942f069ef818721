"""Checkpoints of the workspace, in a shadow git store outside it."""

from .comparing import Change, Comparison, FileDiff
from .objects import CheckpointError
from .taking import Checkpoints, Snapshot

__all__ = ["Change", "CheckpointError", "Checkpoints", "Comparison", "FileDiff", "Snapshot"]
