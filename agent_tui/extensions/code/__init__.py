"""What the agent knows of the code."""

from .knowledge import CodeKnowledge

__all__ = ["CodeKnowledge"]
