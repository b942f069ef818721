"""The tool names and argument shapes that each model family was trained on, and their translation to ours."""

from .families import extra_tools
from .translation import named_paths, names_a_tool, translate

__all__ = ["extra_tools", "named_paths", "names_a_tool", "translate"]
