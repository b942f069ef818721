"""What the agent remembers of the project."""

from .extension import Remembering

__all__ = ["Remembering"]
