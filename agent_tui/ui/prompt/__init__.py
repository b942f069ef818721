"""Where the user types."""

from .widget import Prompt

__all__ = ["Prompt"]
