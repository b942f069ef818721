"""Going back: undo, redo, rewind, revert and fork, and the tools that debug a run."""

from agent_tui_sandboxes.checkpoints import FileDiff

from .branching import fork_session
from .drifting import drift
from .plans import Plan
from .travel import Travel

__all__ = ["FileDiff", "Plan", "Travel", "drift", "fork_session"]
